import json
import re
import subprocess

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from gpuqueue.cluster.protocol.events import WorkerSetAside
from gpuqueue.monitor.metrics import metric_families
from gpuqueue.monitor.page.layout import Page
from tests.monitor.prometheus import DEPLOY, program
from tests.monitor.simulation import GIB, HOSTILE, address, job_events, model_of


def exposition(model, now):
    class Collector:
        def collect(self):
            return metric_families(model, now)

    registry = CollectorRegistry()
    registry.register(Collector())
    return generate_latest(registry).decode()


def samples(model, now):
    families = text_string_to_metric_families(exposition(model, now))
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def busy_model():
    return model_of(job_events("a", 4, 12, unit=HOSTILE, done_share=0.5, troubles=True), 4)


def test_the_metrics_hold_the_figures_of_the_model():
    model = busy_model()
    found = samples(model, 12)
    assert found["gpuqueue_items_total", HOSTILE] == found["gpuqueue_items_remaining",] == 28_000_000
    assert found["gpuqueue_chunks_total", HOSTILE] == 28
    assert found["gpuqueue_chunks_reissued_total", "straggler"] == found["gpuqueue_workers_lost_total",] == 1
    assert found["gpuqueue_workers", "gpu"] == 4
    assert found["gpuqueue_worker_gpu_memory_used_bytes", "gpu-2"] == 20 * GIB
    assert 0.3 < found["gpuqueue_worker_lane_utilization_ratio", "gpu-3"] < 0.4
    lanes = found["gpuqueue_busy_lane_steps_total", HOSTILE] / found["gpuqueue_lane_steps_total", HOSTILE]
    assert lanes == model.job("a").stats.lane_utilization


def test_when_workers_leave_their_gauges_go_and_no_counter_falls():
    model = busy_model()
    before = samples(model, 12)
    model.see_workers({})
    after = samples(model, 12)
    assert {key: after[key] for key in before if key[0].endswith("_total")}.items() <= before.items()
    assert not [key for key in after if "gpu-2" in key]


def test_a_worker_that_is_set_aside_shows_until_it_recovers():
    model = busy_model()
    model.handle(WorkerSetAside("a", 11, address(2), "ECC error"))
    model.see_set_aside({address(2): "ECC error"})
    assert [samples(model, 12)["gpuqueue_worker_set_aside", f"gpu-{n}"] for n in range(4)] == [0, 0, 1, 0]
    page = Page()
    page.show_cluster(model, 12)
    assert "set aside: ECC error" in page.root.select_one({"name": "workers"}).text
    assert "Set aside: ECC error" in page.root.select_one({"name": "marks"}).data["note"]
    model.see_set_aside({})
    assert samples(model, 12)["gpuqueue_worker_set_aside", "gpu-2"] == 0


def test_promtool_accepts_the_metrics_and_the_configuration():
    for arguments, text in (
        (["check", "metrics"], exposition(busy_model(), 12)),
        (["check", "config", DEPLOY / "prometheus.yml"], ""),
    ):
        ran = subprocess.run([program("promtool"), *arguments], input=text, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr


def test_alerts_panels_and_the_manual_name_only_metrics_that_exist():
    served = {key[0] for key in samples(busy_model(), 12)}

    def named(text):
        return set(re.findall(r"gpuqueue_[a-z_]+", text))

    assert named((DEPLOY / "alerts.yml").read_text()) <= served
    assert named(json.dumps(json.loads((DEPLOY / "grafana-dashboard.json").read_text()))) <= served
    assert named((DEPLOY.parents[1] / "docs" / "monitoring.md").read_text()) == served
