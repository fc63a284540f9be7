"""No Kubernetes runs here: the files meet their schemas, agree with each other, and their commands work."""

import importlib.metadata
import shutil
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
import yaml

from tests.deploy.orbits import BODIES, assert_right_distances
from tests.deploy.support import ROOT, activated, free_ports, run, wait_until

FILES = {path.stem: yaml.safe_load(path.read_text()) for path in (ROOT / "deploy/kubernetes").glob("*.yaml")}
CLUSTER, JOB = FILES["cluster"], FILES["job"]["spec"]["template"]
PODS = {
    "scheduler": CLUSTER["spec"]["scheduler"]["spec"],
    "worker": CLUSTER["spec"]["worker"]["spec"],
    "job": JOB["spec"],
}
CONTAINERS = {name: pod["containers"][0] for name, pod in PODS.items()}


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"cluster"}))
def test_a_file_meets_the_schema_of_kubernetes(name):
    validator = pytest.importorskip("kubernetes_validate")
    validator.validate(FILES[name], "1.31", strict=True)
    with pytest.raises(validator.ValidationError):
        validator.validate({**FILES[name], "spec": {**FILES[name]["spec"], "typo": 1}}, "1.31", strict=True)


def closed(schema):
    """Kubernetes drops a field that it does not know, where JSON Schema would let it by."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def test_the_cluster_meets_the_schema_of_the_operator():
    jsonschema = pytest.importorskip("jsonschema")
    try:
        files = importlib.metadata.files("dask-kubernetes")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs dask-kubernetes, which ships the schema")
    (file,) = [file for file in files if file.match("crds/daskcluster.yaml")]
    definition = yaml.safe_load(file.read_text())["spec"]
    (version,) = definition["versions"]
    assert CLUSTER["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert CLUSTER["kind"] == definition["names"]["kind"]
    validator = jsonschema.Draft4Validator(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    validator.validate(CLUSTER["spec"])
    mistyped = {"replicas": 1, "spec": {**PODS["worker"], "typo": 1}}
    assert not validator.is_valid({**CLUSTER["spec"], "worker": mistyped})


@pytest.mark.parametrize("name", PODS)
def test_no_pod_has_privileges(name):
    assert PODS[name]["securityContext"]["runAsNonRoot"] and not PODS[name]["automountServiceAccountToken"]
    assert CONTAINERS[name]["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def test_the_files_agree():
    name, policy = CLUSTER["metadata"]["name"], FILES["network-policy"]["spec"]
    members = {"matchLabels": {"dask.org/cluster-name": name}}
    assert policy["podSelector"] == members
    clients = {"matchLabels": JOB["metadata"]["labels"]}
    assert policy["ingress"][0] == {"from": [{"podSelector": members}, {"podSelector": clients}]}
    assert f"--scheduler=tcp://{name}-scheduler:8786" in CONTAINERS["job"]["args"]
    assert "--device=gpu" in CONTAINERS["job"]["args"]
    assert len({container["image"] for container in CONTAINERS.values()}) == 1
    assert CONTAINERS["worker"]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": FILES["volume"]["metadata"]["name"]}}
    for pod in ("worker", "job"):
        assert claim in PODS[pod]["volumes"]
        assert {"name": "data", "mountPath": CONTAINERS["job"]["workingDir"]} in CONTAINERS[pod][
            "volumeMounts"
        ]


@contextmanager
def started(words, **options):
    with psutil.Popen(words, **options) as process:
        try:
            yield
        finally:
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def answers(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(url) as response:
        return response.status == 200
    return False


def test_the_commands_run_the_job_outside_a_container(tmp_path):
    port, http_port = free_ports(2)
    address, dashboard = f"tcp://127.0.0.1:{port}", f"127.0.0.1:{http_port}"
    shutil.copy(ROOT / "examples" / "orbits.py", tmp_path)
    (tmp_path / "bodies.csv").write_text(BODIES)
    loopback = ["--host=127.0.0.1", f"--port={port}", f"--dashboard-address={dashboard}"]
    worker = [word.replace("$(DASK_WORKER_NAME)", "worker-1") for word in CONTAINERS["worker"]["args"]]
    with ExitStack() as stack:
        stack.enter_context(started([*CONTAINERS["scheduler"]["args"], *loopback], env=activated()))
        stack.enter_context(started(worker, cwd=tmp_path, env=activated(DASK_SCHEDULER_ADDRESS=address)))
        probe = CONTAINERS["scheduler"]["readinessProbe"]["httpGet"]["path"]
        wait_until(lambda: answers(f"http://{dashboard}{probe}"))
        wait_until(lambda: answers(f"http://{dashboard}/gpuqueue"))
        run(
            *CONTAINERS["job"]["args"],
            f"--scheduler={address}",
            "--device=cpu",
            cwd=tmp_path,
            env=activated(),
        )
    assert_right_distances(tmp_path / "distances.parquet")
    assert (tmp_path / "orbits.checkpoint" / "manifest.json").exists()
