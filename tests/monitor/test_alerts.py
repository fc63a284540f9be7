"""Each alert fires on its own fault, and none fires on a healthy cluster."""

import subprocess

import yaml

from tests.monitor.prometheus import DEPLOY, program

HEALTHY = {
    "up": "1x60",
    "gpuqueue_jobs_running": "1x60",
    "gpuqueue_jobs_total": "0x60",
    "gpuqueue_items_total": "0+1000x60",
    "gpuqueue_items_failed_total": "0+1x60",
    "gpuqueue_lane_steps_total": "0+100x60",
    "gpuqueue_busy_lane_steps_total": "0+80x60",
    "gpuqueue_kernel_seconds_total": "0+50x60",
    "gpuqueue_copy_seconds_total": "0+5x60",
    "gpuqueue_workers_lost_total": "0x30 1x29",
    "gpuqueue_worker_restarts_total": "0x60",
    "gpuqueue_worker_set_aside": "0x42 1x2 0x14",
    "gpuqueue_worker_gpu_memory_used_bytes": "40x60",
    "gpuqueue_worker_gpu_memory_limit_bytes": "80x60",
}
FAULTS = {
    "GpuQueueSchedulerDown": {"up": "0x60"},
    "GpuQueueJobsStalled": {"gpuqueue_items_total": "5x60", "gpuqueue_items_failed_total": "0x60"},
    "GpuQueueJobFailed": {"gpuqueue_jobs_total": "0x40 1x19"},
    "GpuQueueItemsFailing": {"gpuqueue_items_failed_total": "0+50x60"},
    "GpuQueueLanesIdle": {"gpuqueue_busy_lane_steps_total": "0+17x60"},
    "GpuQueueCopyBound": {"gpuqueue_copy_seconds_total": "0+55x60"},
    "GpuQueueWorkersFailing": {"gpuqueue_worker_restarts_total": "0+1x60"},
    "GpuQueueWorkerSetAside": {"gpuqueue_worker_set_aside": "1x60"},
    "GpuQueueGpuMemoryFull": {"gpuqueue_worker_gpu_memory_used_bytes": "79x60"},
}


def case(changes, alerts):
    labels = '{job="gpuqueue",instance="scheduler",status="failed"}'
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "45m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
    }
    series = [{"series": name + labels, "values": values} for name, values in (HEALTHY | changes).items()]
    return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}


def test_each_alert_fires_alone_on_its_fault(tmp_path):
    rules = DEPLOY / "alerts.yml"
    assert {rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]} == set(FAULTS)
    cases = [case({}, []), *(case(changes, [alert]) for alert, changes in FAULTS.items())]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": cases}))
    ran = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "cases.yml"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
