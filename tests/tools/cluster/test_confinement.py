"""The cluster changes nothing of the host, and leaves nothing behind. The tests share one cluster's life."""

import contextlib
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from cluster import Cluster, ClusterError, wait_until

NAMESPACES = ["user", "pid", "mnt", "net", "ipc", "uts", "cgroup"]
# What a kubelet with the host's privileges would set, and what the cluster sets on its own network.
SETTINGS = [
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "net/ipv4/ip_forward",
    "net/ipv4/conf/all/send_redirects",
]


def host_state():
    files = [f"/proc/sys/{name}" for name in SETTINGS] + ["/proc/self/mountinfo", "/proc/net/route"]
    cgroups = [path for name in ("kube*", "k8s*") for path in Path("/sys/fs/cgroup").rglob(name)]
    return [Path(file).read_text() for file in files], sorted(cgroups), socket.if_nameindex()


def family(ancestor):
    """A process and all of its descendants."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    members = [ancestor]
    for member in members:
        members += [pid for pid, parent in parents.items() if parent == member]
    return members


def alive(pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/ns/net").exists()]


@pytest.fixture(scope="module")
def before(can_host):
    return host_state()


@pytest.fixture(scope="module")
def cluster(before, tmp_path_factory):
    # Longer than a socket's path may be, as that of a checkout can be.
    cluster = Cluster(tmp_path_factory.mktemp("cluster") / ("long " * 24).strip())
    cluster.up(nodes=1, programs=None)
    yield cluster
    cluster.down()


@pytest.fixture(scope="module")
def processes(cluster, pods):
    shared = {"shared": {"persistentVolumeClaim": {"claimName": "shared"}}}
    pods.serve("pod", "node-0", volumes=shared)
    pods.shell("pod", "umask 077; mkdir /shared/private; touch /shared/private/file")
    return family(cluster.supervisor_pid())


def test_no_process_shares_a_namespace_with_the_host_or_is_its_root(processes):
    seen = set()
    for pid in processes:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a short-lived helper
            for kind in NAMESPACES:
                assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
            status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
            assert "0" not in (status["Uid"] + status["Gid"] + status["Groups"]).split()
            assert Path(f"/proc/{pid}/cgroup").read_text() == Path("/proc/self/cgroup").read_text()
            seen.add(status["Name"].strip())
    assert {"etcd", "kubelet", "containerd", "nc"} <= seen


def test_every_cgroup_mount_is_read_only(cluster):
    mounts = [
        line.split() for line in Path(f"/proc/{cluster.supervisor_pid()}/mounts").read_text().splitlines()
    ]
    assert {options[:3] for _, _, kind, options, *_ in mounts if kind.startswith("cgroup")} == {"ro,"}


def test_the_host_is_unchanged(before, processes):
    assert host_state() == before


def test_down_leaves_nothing_and_may_be_repeated(before, cluster, processes):
    cluster.down()
    assert alive(processes) == []
    assert host_state() == before
    cluster.down()
    with pytest.raises(ClusterError, match="no cluster is up"):
        cluster.kill("node-0")


def test_down_clears_up_after_a_crash(cluster):
    cluster.down()
    cluster.up(nodes=1, programs=None)
    processes = family(cluster.supervisor_pid())
    os.kill(processes[0], signal.SIGKILL)
    wait_until(lambda: not alive(processes), "the crashed cluster's end", 30)
    assert not cluster.is_up()
    cluster.down()
    assert not cluster.kubeconfig.exists()
    shutil.rmtree(cluster.storage.parent)
