"""Real agents of a user's program, which a test directs in the operator's place."""

import contextlib
import http.server
import json
import os
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from cluster import wait_until
from support.agent_protocol import KEY, call, reserve_port, signed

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
    job: str

    def call(self, request):
        return call(self.port, request, self.pod, self.job)

    def status(self):
        return self.call({})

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

    def agent(self, script, *flags, job="job", name="", output="out"):
        port = reserve_port(self)
        pod = f"pod-{port}"
        own = f"--address=127.0.0.1 --port={port} --pod-uid={pod} --job-uid={job}"
        own += " --key-file=key --hostfile=hosts"
        variables = os.environ | {
            "DEEPSCALE_WORK": '{"launcher": "torch"}',
            "DEEPSCALE_OUTPUT_DIR": output,
            "DEEPSCALE_JOB": name,
        }
        command = ["deepscale-agent", *own.split(), *flags, "--", "sh", "-c", script]
        process = self.enter_context(
            subprocess.Popen(command, cwd=self.folder, env=variables, stdout=subprocess.PIPE, text=True)
        )
        self.callback(process.kill)
        agent = Agent(process, port, pod, job)
        wait_until(agent.status, "the agent to listen")
        return agent

    def run(self, agents, operator_port=None, attempt=1, kind="run"):
        """The operator's one call. By default it is away from then on, and its port refuses connections."""
        hosts = [endpoint(agent.port, agent.pod) for agent in agents]
        inquiry = {
            "directive": {
                "kind": kind,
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
            agent.call(inquiry)

    def rank(self, number):
        path = self.folder / f"pid-{number}"
        wait_until(lambda: path.exists() and path.read_text(), f"rank {number} to start")
        return int(path.read_text())


def await_quiet_for(agent, seconds):
    wait_until(lambda: agent.status()["quietFor"] > seconds, f"{seconds} s of the attempt")
