"""A containerd that needs neither cgroups nor the host's privileges."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from .errors import ClusterError, run, wait_until
from .paths import Inside

BASE_IMAGE = "localhost/deepscale-base:latest"
CNI_CONFIGS = Path("/run/cni-configs")
BLOBS = Path("io.containerd.content.v1.content/blobs/sha256")
_SNAPSHOTS = Path("io.containerd.snapshotter.v1.overlayfs/snapshots")

_CONFIG = f"""
version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BASE_IMAGE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{Inside.TOOLS}/usr/lib/cni", conf_dir = "{CNI_CONFIGS}" }}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ NoNewKeyring = true }}
"""


class Containerd:
    """The containerd whose images and containers are kept in `root`."""

    def __init__(self, root: Path, address: Path) -> None:
        self.root = root
        self.address = address

    @classmethod
    def of_node(cls, name: str) -> "Containerd":
        return cls(Inside.DISKS / name / "var/lib/containerd", Inside.DISKS / name / "containerd.sock")

    def start(self, log: Path) -> subprocess.Popen[bytes]:
        """Returns once it takes connections."""
        config = Path("/run/containerd.toml")
        config.write_text(_CONFIG)
        command = ["containerd", f"--config={config}", f"--root={self.root}", f"--address={self.address}"]
        with log.open("ab") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)

        def listens() -> bool:
            if process.poll() is not None:
                raise ClusterError(f"containerd ended: {log.read_text().splitlines()[-1]}")
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(self.address)) == 0

        wait_until(listens, "containerd")
        return process

    def import_images(self, archive: Path) -> None:
        """The OCI archive may omit the layers that are here already."""
        run("ctr", f"--address={self.address}", "--namespace=k8s.io", "images", "import", archive)

    def inherit(self, store: Path) -> None:
        """Makes `root` a copy of a stopped containerd's, with links in place of the layers."""
        shared = [store / BLOBS, store / _SNAPSHOTS]

        def skip_layers(folder: str, names: list[str]) -> list[str]:
            return names if Path(folder) in shared else []

        shutil.copytree(store, self.root, ignore=skip_layers)
        for folder in shared:
            for layer in folder.iterdir():
                os.symlink(layer, self.root / layer.relative_to(store))
