"""What a running cluster offers: pods, storage, a network, `exec`, and power loss."""

import json
import os
import signal
import subprocess
import sys

import pytest
from cluster import OPERATOR_NODE, ClusterError, wait_until
from cluster.paths import PACKAGE

SHARED = {"shared": {"persistentVolumeClaim": {"claimName": "shared"}}}

# Holds a connection to an echo server, and on a line of input says what it and a new one then hear.
LISTENER = """
import socket, sys, time
address = (sys.argv[1], 7000)
while (held := socket.socket()).connect_ex(address):
    time.sleep(0.1)
held.sendall(b"?")
print(held.recv(1).decode(), flush=True)
input()
held.settimeout(1)
held.sendall(b"?")
# Five seconds outlast the three after which failed ARP would be reported.
for attempt in (lambda: held.recv(1), lambda: socket.create_connection(address, timeout=5)):
    try:
        print(attempt())
    except OSError as error:
        print(type(error).__name__)
"""


def command_line(folder, *words, **options):
    variables = os.environ | {"PYTHONPATH": str(PACKAGE.parent), "DEEPSCALE_CLUSTER_DIR": str(folder)}
    command = [sys.executable, "-m", "cluster", *words]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60, **options)


def test_nodes_have_a_topology_and_the_operators_node_a_taint(cluster):
    items = json.loads(cluster.kubectl("get", "nodes", "--output=json"))["items"]
    rack = "topology.k8s.aws/network-node-layer-3"
    racks = {node["metadata"]["name"]: node["metadata"]["labels"].get(rack) for node in items}
    assert racks == {"node-0": "rack-0", "node-1": "rack-0", "node-2": "rack-1", OPERATOR_NODE: None}
    assert [node["metadata"]["name"] for node in items if node["spec"].get("taints")] == [OPERATOR_NODE]


def test_a_restricted_pod_gets_its_volumes_and_its_log_is_kept(cluster, pods):
    cluster.kubectl("create", "secret", "generic", "key", "--from-literal=word=sesame")
    volumes = {
        "key": {"secret": {"secretName": "key", "defaultMode": 0o440}},
        "memory": {"emptyDir": {"medium": "Memory"}},
    }
    pods.serve("restricted", "node-0", "cat /key/word; echo; exec sleep inf", volumes)
    wait_until(lambda: cluster.kubectl("logs", "restricted") == "sesame\n", "the pod's log", 10)
    facts = "id -u; grep Seccomp: /proc/1/status; touch /memory/a; stat -f -c %T /memory"
    assert pods.shell("restricted", facts).split() == ["65532", "Seccomp:", "2", "tmpfs"]
    with pytest.raises(ClusterError, match="Read-only file system"):
        pods.shell("restricted", "touch /tmp/a")


def test_pods_and_the_user_share_the_storage_whatever_the_modes(cluster, pods):
    pods.serve("writer", "node-0", volumes=SHARED)
    (cluster.storage / "mine").mkdir(0o700)
    (cluster.storage / "mine/note").touch(0o600)
    pods.shell("writer", "umask 077; echo hello >>/shared/mine/note; cp -r /shared/mine /shared/theirs")
    assert (cluster.storage / "theirs/note").read_text() == "hello\n"
    assert (cluster.storage / "theirs/note").stat().st_uid == os.geteuid()


def test_a_pod_reaches_another_nodes_pod_and_the_api_server(pods):
    server = pods.serve("server", "node-1")
    pods.serve("client", "node-0")
    assert pods.shell("client", f"echo hello | nc {server} 7000") == "hello\n"
    pods.shell("client", "nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT </dev/null")


def test_a_deleted_pod_gets_sigterm(cluster, pods):
    script = "trap 'touch /shared/bye; exit' TERM; sleep inf & touch /shared/hi; wait"
    pods.serve("leaver", "node-1", script, SHARED)
    wait_until((cluster.storage / "hi").exists, "the pod's trap", 10)
    cluster.kubectl("delete", "pod", "leaver", "--timeout=20s")
    assert (cluster.storage / "bye").exists()


@pytest.mark.parametrize("up", [True, False])
def test_exec_keeps_the_folder_the_files_and_the_way_a_command_ends(cluster, tmp_path, up):
    folder = cluster.storage.parent if up else tmp_path / "no-cluster"
    assert command_line(folder, "exec", "--", "sh", "-c", "touch made; exit 7", cwd=tmp_path).returncode == 7
    assert (tmp_path / "made").stat().st_uid == os.geteuid()
    assert command_line(folder, "exec", "--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


def test_a_killed_node_is_silent_and_a_revived_one_runs_pods(cluster, pods):
    address = pods.serve("victim", "node-2")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(cluster.command(sys.executable, "-c", LISTENER, address), **pipes) as listener:
        assert listener.stdout.readline() == "?\n"
        inner = [sys.executable, "-m", "cluster", "kill", "node-2"]
        assert command_line(cluster.storage.parent, "exec", "--", *inner).returncode == 0
        assert listener.communicate("\n")[0].split() == ["TimeoutError", "TimeoutError"]
    assert "node-2" not in cluster.running_nodes()
    assert cluster.kubectl("get", "pod", "victim", "--output=jsonpath={.status.phase}") == "Running"

    cluster.revive("node-2")
    address = pods.serve("successor", "node-2")
    assert pods.shell("successor", f"echo hello | nc {address} 7000") == "hello\n"
    cluster.kubectl("wait", "--for=jsonpath={.status.phase}=Failed", "pod/victim")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["kill", "node-9"], "there is no node 'node-9'. The nodes are system, node-0"),
        (["revive", "node-0"], "node-0 is on already"),
        (["up", "--no-chart"], "End it with ./dev cluster down"),
        (["up", "--nodes", "0"], "1 to 32 nodes"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(cluster, words, complaint):
    result = command_line(cluster.storage.parent, *words)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "node-0" in cluster.running_nodes()
