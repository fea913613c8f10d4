"""Real Kubernetes on one machine, confined to namespaces of its own. See docs/local-cluster.md.

`Cluster` has a method for each command of `./dev cluster`, and others that kill the API server or the
operator's leader:

    cluster = Cluster()  # or Cluster(folder)
    cluster.kubectl("apply", "--filename=job.yaml")
    wait_until((cluster.storage / "runs/job/metrics.jsonl").exists, "the first step")
    cluster.kill("node-1")

There are no cgroups, so nothing is evicted and every node reports the whole machine. etcd and the nodes'
disks are in memory, and the API server has no watch cache.
"""

from .containerd import BASE_IMAGE
from .errors import ClusterError, wait_until
from .lifecycle import Cluster, obstacle
from .machines import OPERATOR_NODE

__all__ = ["BASE_IMAGE", "OPERATOR_NODE", "Cluster", "ClusterError", "obstacle", "wait_until"]
