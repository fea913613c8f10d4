"""Usage: python -m demo FOLDER"""

import signal
import sys
from pathlib import Path

from cluster import ClusterError, obstacle

from . import local, on_cluster

signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
try:
    if reason := obstacle():
        print(f"This system cannot host the local cluster ({reason}), so the job runs without Kubernetes.")
        local.demonstrate(Path(sys.argv[1]) / "storage")
    else:
        on_cluster.demonstrate(Path(sys.argv[1]))
except ClusterError as error:
    sys.exit(f"./dev demo: {error}")
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
