"""Real Kubernetes on one machine, confined to namespaces of its own. See docs/local-cluster.md."""

from .containerd import BASE_IMAGE
from .errors import ClusterError, wait_until
from .lifecycle import Cluster, obstacle
from .machines import OPERATOR_NODE

__all__ = ["BASE_IMAGE", "OPERATOR_NODE", "Cluster", "ClusterError", "obstacle", "wait_until"]
