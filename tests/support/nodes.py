"""Clusters as `kubectl get nodes,pods -A -o json` prints them, and a way to run the tools on one."""

import itertools
import json
import random
import subprocess

LEVELS = [f"topology.k8s.aws/network-node-layer-{n}" for n in (1, 2, 3)]
HOSTILE = "</script></title><img src=x onerror=\"document.title='run'\">&amp;\x1b[2J\n]]>"


def node(name, path, labels=None, gpus=8, **spec):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": dict(zip(LEVELS, path, strict=False)) | (labels or {})},
        "spec": spec,
        "status": {
            "allocatable": {"nvidia.com/gpu": str(gpus)},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(name, node_name, gpus=8, phase="Running", **metadata):
    container = {"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}
    return {
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"} | metadata,
        "spec": {"nodeName": node_name, "containers": [container]},
        "status": {"phase": phase},
    }


def job_pods(name, nodes, stages):
    layout = {"tensor": 8, "pipeline": stages, "data": len(nodes) // stages, "slotsPerNode": 8}
    return [
        pod(
            f"{name}-{rank:02}-5f2c1a",
            node_name,
            labels={"deepscale.io/job": name, "deepscale.io/node-rank": str(rank)},
            annotations={"deepscale.io/layout": json.dumps(layout | {"pipelineWeight": 0.25})},
        )
        for rank, node_name in enumerate(nodes)
    ]


def eight_nodes():
    return [node(f"gpu-{n}", ["core", f"spine-{n // 4}", f"leaf-{n // 2}"]) for n in range(8)]


def small_cluster():
    """The job `llama` has three rings: under a leaf, across a spine, and across the core."""
    ranks = [f"gpu-{n}" for n in (0, 1, 5, 6, 2, 4)]
    return [*eight_nodes(), *job_pods("llama", ranks, stages=3), pod("notebook", "gpu-3", gpus=1)]


def large_cluster():
    """5,000 nodes, a third of them busy, and the job `llama` on 256 of the others."""
    chance = random.Random(1)
    items, free = [], []
    for number, (core, spine, _) in enumerate(itertools.product(range(5), range(5), range(10))):
        share = chance.betavariate(0.7, 1.4)
        for name in (f"gpu-{number * 20 + n}" for n in range(20)):
            path = [f"core-{core}", f"spine-{core}-{spine}", f"leaf-{number}"]
            items.append(node(name, path, unschedulable=chance.random() < 0.01))
            if chance.random() < share:
                items.append(pod(f"other-{name}", name))
            else:
                free.append(name)
    return items + job_pods("llama", free[500:756], stages=8)


def hostile_cluster():
    nodes = [node(f"{HOSTILE}{n}", [HOSTILE, HOSTILE, f"{HOSTILE}{n}"]) for n in range(2)]
    return nodes + job_pods(f"llama{HOSTILE}", [each["metadata"]["name"] for each in nodes], stages=1)


def listing(items):
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"})


def run(command, items):
    """Returns what the command prints, given the cluster on its standard input."""
    words = [*command.split(), "--from", "-"]
    return subprocess.run(words, input=listing(items), stdout=subprocess.PIPE, text=True, check=True).stdout
