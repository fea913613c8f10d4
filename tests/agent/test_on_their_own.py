"""What the agents of a user's program do while no operator calls them."""

import contextlib
import http.server
import json
import os
import socket
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from cluster import wait_until
from support.agent_protocol import KEY, call, reserve_port, signed
from support.training import is_running

HALT_AFTER = 1
# SIGTERM would make a program save beside its replacement.
WRITER = "trap 'touch saved' TERM; echo $$ > pid-$RANK; while :; do sleep 0.05; done"


def endpoint(port, pod):
    return {"address": "127.0.0.1", "port": port, "pod": pod}


@dataclass
class Agent:
    process: subprocess.Popen[str]
    port: int
    pod: str

    def status(self):
        return call(self.port, {}, self.pod)

    def await_state(self, state):
        wait_until(lambda: self.status()["state"] == state, f"{self.pod} to be {state}")
        return self.status()


class Bench(contextlib.ExitStack):
    """Agents on loopback, with one rank each, and ports that stand for the operator and the API server."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        (folder / "key").write_text(KEY)

    def listener(self):
        return self.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))

    def silence(self, listener):
        """Linux drops the packets for a listener whose queue is full."""
        filler = self.enter_context(socket.socket())
        filler.setblocking(False)
        filler.connect_ex(listener.getsockname())
        return listener.getsockname()[1]

    def operator(self, ended_attempt):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                lines = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode().split("\n")
                body = "challenge"
                if self.path == "/call":
                    text = "\n".join(
                        ["answer v1", "operator", lines[5], json.dumps({"endedAttempt": ended_attempt})]
                    )
                    body = f"{signed(text)}\n{text}"
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        server = self.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        self.callback(server.shutdown)
        return server.server_port

    def agent(self, script, *flags):
        port = reserve_port(self)
        pod = f"pod-{port}"
        own = (
            f"--address=127.0.0.1 --port={port} --pod-uid={pod} --job-uid=job --key-file=key --hostfile=hosts"
        )
        variables = os.environ | {"DEEPSCALE_WORK": '{"launcher": "torch"}', "DEEPSCALE_OUTPUT_DIR": "out"}
        command = ["deepscale-agent", *own.split(), *flags, "--", "sh", "-c", script]
        process = self.enter_context(
            subprocess.Popen(command, cwd=self.folder, env=variables, stdout=subprocess.PIPE, text=True)
        )
        self.callback(process.kill)
        agent = Agent(process, port, pod)
        wait_until(agent.status, "the agent to listen")
        return agent

    def run(self, agents, operator_port=None, attempt=1):
        """The operator's one call. By default it is away from then on, and its port refuses connections."""
        hosts = [endpoint(agent.port, agent.pod) for agent in agents]
        inquiry = {
            "directive": {
                "kind": "run",
                "attempt": attempt,
                "hosts": hosts,
                "masterPort": 1,
                "exitCode": 0,
                "fullNodes": 0,
            },
            "reportTo": endpoint(operator_port or reserve_port(self), "operator"),
            "haltAfter": HALT_AFTER,
        }
        for agent in agents:
            call(agent.port, inquiry, agent.pod)

    def rank(self, number):
        path = self.folder / f"pid-{number}"
        wait_until(lambda: path.exists() and path.read_text(), f"rank {number} to start")
        return int(path.read_text())


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench


def await_quiet_for(agent, seconds):
    wait_until(lambda: agent.status()["quietFor"] > seconds, f"{seconds} s of the attempt")


def test_nodes_go_on_without_the_operator_and_halt_once_a_peer_is_lost_too(bench, tmp_path):
    *island, lost = agents = [bench.agent(WRITER) for _ in range(4)]
    bench.run(agents)
    ranks = [bench.rank(number) for number in range(3)]
    await_quiet_for(island[0], 2 * HALT_AFTER)
    assert [agent.status()["state"] for agent in agents] == ["running"] * 4

    lost.process.kill()
    wait_until(lambda: not any(map(is_running, ranks)), "the ranks to be killed")
    assert [agent.status()["state"] for agent in island] == ["idle"] * 3
    assert not (tmp_path / "saved").exists()
    assert "killed the ranks, because this node is cut off" in island[-1].process.stdout.readline()
    bench.run(island, attempt=2)
    assert island[-1].status()["state"] == "running"


def test_one_node_halts_only_if_the_api_server_falls_silent_as_well(bench):
    operator = bench.silence(bench.listener())
    fading = bench.listener()
    servers = {
        "falls silent": fading.getsockname()[1],
        "is down": reserve_port(bench),
        "was never in reach": bench.silence(bench.listener()),
    }
    agents = {name: bench.agent(WRITER, f"--api-server=127.0.0.1:{port}") for name, port in servers.items()}
    fading.accept()[0].close()
    bench.silence(fading)
    began = time.monotonic()
    for agent in agents.values():
        bench.run([agent], operator)
    agents.pop("falls silent").await_state("idle")
    halted_after = time.monotonic() - began
    for name, agent in agents.items():
        await_quiet_for(agent, halted_after + 1)
        assert agent.status()["state"] == "running", name


def test_a_node_that_was_given_up_learns_so_from_the_operator(bench):
    operator = bench.operator(ended_attempt=1)
    wanted, given_up = bench.agent(WRITER), bench.agent(WRITER)
    bench.run([wanted], operator, attempt=2)
    bench.run([given_up], operator, attempt=1)
    given_up.await_state("idle")
    assert wanted.status()["state"] == "running"


def test_a_success_outlasts_its_nodes(bench, tmp_path):
    script = "echo $RANK >> ran; until [ $RANK != 0 -o -e end ]; do sleep 0.05; done"
    first, *others = agents = [bench.agent(script) for _ in range(3)]
    bench.run(agents)
    wait_until(lambda: first.status().get("finishedAfter") == 2, "rank 0's agent to hear of the others")
    for agent in others:
        agent.process.kill()
    await_quiet_for(first, 2 * HALT_AFTER)
    assert first.await_state("running")["finishedAfter"] == 2
    (tmp_path / "end").touch()
    first.await_state("succeeded")
    first.process.terminate()
    first.process.wait(60)

    replacements = [bench.agent(script) for _ in range(2)]
    bench.run(replacements, attempt=2)
    for agent in replacements:
        agent.await_state("succeeded")
    assert sorted((tmp_path / "ran").read_text().split()) == ["0", "1", "2"]


def test_a_success_of_only_some_nodes_is_none(bench):
    agents = [bench.agent("exit $RANK") for _ in range(2)]
    for attempt in (1, 2, 3):
        bench.run(agents, attempt=attempt)
        agents[0].await_state("succeeded")
        assert agents[1].await_state("failed")["attempt"] == attempt


UNPACK = "mkdir code; cd code; printf main.py > .draft; touch main.py; mv .draft .deepscale-files"


@pytest.mark.parametrize(
    ("script", "lost"),
    [
        ("mkdir empty; echo {} > metrics.jsonl", None),
        ("touch model.pt", "model.pt"),
        (f"{UNPACK}; mkdir __pycache__; touch __pycache__/main.pyc", None),
        (f"{UNPACK}; touch model.pt", "code/model.pt"),
        ("mkdir step-1; touch step-1/state; sleep 999", "step-1/state"),
    ],
)
def test_a_result_in_a_folder_that_vanishes_fails_the_job(bench, script, lost):
    agent = bench.agent(f"cd $DEEPSCALE_OUTPUT_DIR; echo hello; {script}", "--output-vanishes")
    bench.run([agent])
    status = agent.await_state("failed" if lost else "succeeded")
    if lost:
        assert status["failure"]["code"] == 78
        assert f"wrote {lost} to its output folder" in status["failure"]["message"]
