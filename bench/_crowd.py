"""The GPU nodes of a large cluster, and the pods on them that belong to no job."""

import hashlib
import json
import uuid
from typing import Any

from cluster import wait_until

from ._api_server import ApiServer

_NODES_PER_RACK = 16
_RACKS_PER_SPINE = 16
_TIME = "2025-01-01T00:00:00Z"
# These stand where the copies differ.
_NODE, _RACK, _SPINE, _POD = "node-xxxxx", "rack-xxxx", "spine-xxx", "service-xxxxxx"


def _image(name: str) -> str:
    return f"localhost/platform/{name}@sha256:{hashlib.sha256(name.encode()).hexdigest()}"


def _node() -> dict[str, Any]:
    labels = {
        "kubernetes.io/hostname": _NODE,
        "topology.k8s.aws/network-node-layer-1": "core-0",
        "topology.k8s.aws/network-node-layer-2": _SPINE,
        "topology.k8s.aws/network-node-layer-3": _RACK,
        "topology.k8s.aws/zone-id": "use1-az4",
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "eks.amazonaws.com/nodegroup": "training-p5-48xlarge",
        "eks.amazonaws.com/nodegroup-image": "ami-0123456789abcdef0",
        "nvidia.com/gpu.present": "true",
        "nvidia.com/gpu.count": "8",
        "nvidia.com/gpu.family": "hopper",
        "nvidia.com/gpu.memory": "81559",
        "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
        "nvidia.com/cuda.driver-version.full": "570.133.20",
        "nvidia.com/mig.strategy": "single",
    }
    for prefixes, name, value in [
        (("", "beta."), "arch", "amd64"),
        (("", "beta."), "os", "linux"),
        (("node.", "beta."), "instance-type", "p5.48xlarge"),
        (("topology.", "failure-domain.beta."), "region", "us-east-1"),
        (("topology.", "failure-domain.beta."), "zone", "us-east-1a"),
    ]:
        labels |= {f"{prefix}kubernetes.io/{name}": value for prefix in prefixes}
    room = {"cpu": "192", "memory": "2000Gi", "pods": "110", "ephemeral-storage": "3500Gi"}
    room |= {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "32", "hugepages-1Gi": "0", "hugepages-2Mi": "0"}
    conditions = [
        {"type": kind, "status": str(kind == "Ready"), "reason": f"Kubelet{kind}"}
        | {"message": f"kubelet is posting {kind}", "lastHeartbeatTime": _TIME, "lastTransitionTime": _TIME}
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
    ]
    images = [  # as many as a kubelet reports
        {
            "names": [_image(f"image-{number}"), f"localhost/platform/image-{number}:v1.2.3"],
            "sizeBytes": 10**9,
        }
        for number in range(50)
    ]
    return {
        "metadata": {"name": _NODE, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": conditions, "images": images},
    }


def _pod() -> dict[str, Any]:
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    containers = [
        {
            "name": name,
            "image": _image(name),
            "args": [f"--option-{number}=value-{number}" for number in range(5)],
            "env": [
                {"name": f"SETTING_{number}", "value": f"value-of-setting-{number}"} for number in range(10)
            ],
            "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/service"}],
            "livenessProbe": probe,
            "readinessProbe": probe,
        }
        for name in ("service", "proxy")
    ]
    labels = {f"app.kubernetes.io/{key}": "service" for key in ("name", "instance", "component", "part-of")}
    volumes = [{"name": "config", "configMap": {"name": "service"}}]
    return {
        "metadata": {"name": _POD, "labels": labels, "annotations": {"prometheus.io/scrape": "true"}},
        "spec": {"nodeName": _NODE, "containers": containers, "volumes": volumes},
    }


def running_status(containers: list[str], address: str) -> dict[str, Any]:
    """The patch by which a kubelet says that a pod runs."""
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
    statuses = [
        {"name": name, "image": _image(name), "imageID": _image(name), "ready": True, "started": True}
        | {"containerID": f"containerd://{'0' * 64}", "state": {"running": {"startedAt": _TIME}}}
        for name in containers
    ]
    conditions = [{"type": kind, "status": "True", "lastTransitionTime": _TIME} for kind in kinds]
    status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "startTime": _TIME}
    return {"status": status | {"conditions": conditions, "containerStatuses": statuses}}


def node_name(index: int) -> str:
    return f"node-{index:05}"


def populate(server: ApiServer, nodes: int, pods: int) -> str:
    """Returns a description, for a person."""
    server.call("POST", "/api/v1/nodes", _node())
    node = server.call("PATCH", f"/api/v1/nodes/{_NODE}", {"spec": {"taints": None}})
    server.add_namespace("services")
    collection = "/api/v1/namespaces/services/pods"
    server.call("POST", collection, _pod())
    pod = server.call(
        "PATCH", f"{collection}/{_POD}/status", running_status(["service", "proxy"], "10.0.0.1")
    )

    def node_copy(index: int) -> dict[str, str]:
        rack = index // _NODES_PER_RACK
        place = {_RACK: f"rack-{rack:04}", _SPINE: f"spine-{rack // _RACKS_PER_SPINE:03}"}
        return place | {_NODE: node_name(index), node["metadata"]["uid"]: str(uuid.uuid4())}

    def pod_copy(index: int) -> dict[str, str]:
        names = {_POD: f"service-{index:06}", _NODE: node_name(index % nodes)}
        return names | {pod["metadata"]["uid"]: str(uuid.uuid4())}

    server.multiply(f"minions/{_NODE}", map(node_copy, range(nodes)))
    server.multiply(f"pods/services/{_POD}", map(pod_copy, range(pods)))
    last = f"{collection}?resourceVersion=0&fieldSelector=metadata.name=service-{pods - 1:06}"
    wait_until(lambda: server.call("GET", last)["items"], "the API server to cache the pods")
    node_size, pod_size = (len(json.dumps(each, separators=(",", ":"))) / 1000 for each in (node, pod))
    return f"{nodes:,} Nodes of {node_size:.0f} kB, and {pods:,} unrelated pods of {pod_size:.0f} kB"
