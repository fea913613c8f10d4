"""One private cluster for the tests of this folder, and pods to try it with."""

import json
from types import SimpleNamespace

import pytest
from cluster import BASE_IMAGE, Cluster


def _start_pod(cluster, name, node, script, volumes=None):
    """Creates a pod as restricted as a job's. `volumes` maps a name to a source, mounted at /NAME."""
    volumes = volumes or {}
    container = {
        "name": "main",
        "image": BASE_IMAGE,
        "imagePullPolicy": "Never",
        "command": ["sh", "-ec", script],
        "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
        "volumeMounts": [{"name": volume, "mountPath": f"/{volume}"} for volume in volumes],
        "securityContext": {
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    spec = {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": volume} | source for volume, source in volumes.items()],
        "securityContext": {
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "fsGroup": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    cluster.kubectl("create", "--validate=false", "--filename=-", stdin=json.dumps(pod))


@pytest.fixture(scope="module")
def cluster(can_host, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    cluster.up(nodes=3, programs=None)
    yield cluster
    cluster.down()


@pytest.fixture(scope="module")
def pods(cluster):
    def serve(name, node, script="exec nc -ll -p 7000 -e cat", volumes=None):
        """Starts a pod, by default an echo server on port 7000, and returns its address once it runs."""
        _start_pod(cluster, name, node, script, volumes)
        cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=60s")
        return cluster.kubectl("get", "pod", name, "--output=jsonpath={.status.podIP}")

    def shell(name, script):
        return cluster.kubectl("exec", name, "--", "sh", "-ec", script)

    return SimpleNamespace(serve=serve, shell=shell)
