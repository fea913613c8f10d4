"""Plays the scheduler, the kubelets and the agents of any number of pods, each on a loopback address."""

import base64
import contextlib
import copy
import functools
import hmac
import http.client
import ipaddress
import itertools
import json
import re
import secrets
import select
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from ._api_server import ApiServer
from ._crowd import running_status

_AGENT_PORT = 8471
_CHALLENGE_SECONDS = 10
_BODY_LENGTH = re.compile(rb"Content-Length: (\d+)")


def _sealed(key: bytes, *lines: bytes) -> bytes:
    text = b"\n".join(lines)
    return hmac.digest(key, text, "sha256").hex().encode() + b"\n" + text


def _patched(directive: Any, patch: list[dict[str, Any]]) -> Any:
    """For attempts of one size, whose changes only replace values."""
    result = copy.deepcopy(directive)
    for change in patch:
        *parents, last = (int(key) if key.isdigit() else key for key in change["path"].split("/")[1:])
        functools.reduce(lambda value, key: value[key], parents, result)[last] = change["value"]
    return result


@dataclass
class Ranks:
    """What the agents of one job have in common. They make a step a second while all are there."""

    uid: bytes
    key: bytes
    directed_at: dict[str, float] = field(default_factory=dict)  # by operator: when it first called
    hosts: list[str] = field(default_factory=list)  # the latest attempt's addresses, in rank order
    assigned: dict[int, float] = field(default_factory=dict)  # by attempt: when its last agent took it
    waiting: set[str] = field(default_factory=set)  # the agents that have yet to
    attempt: int = 0
    stalled: float | None = None
    report_to: tuple[str, int] = ("", 0)
    assignment: Any = None  # the latest directive to run
    assignment_bytes: int = 0  # of all the calls that carried it, or its changes
    # Real agents parse an assignment each on a node of its own. Here one does it for all.
    last_inquiry: tuple[bytes, Any] = (b"", None)

    def read(self, payload: bytes) -> Any:
        if payload != self.last_inquiry[0]:
            self.last_inquiry = payload, json.loads(payload)
        return self.last_inquiry[1]

    def step(self) -> int:
        began = self.assigned.get(self.attempt)
        return 0 if began is None else 1 + int((self.stalled or time.time()) - began)


@dataclass
class _Agent:
    uid: bytes
    address: str
    ranks: Ranks
    state: str = "idle"
    attempt: int = 0
    hears_next: bool = True
    is_lost: bool = False

    def answer(self, path: bytes, body: bytes) -> tuple[int, bytes]:
        if path == b"/challenge":
            return 200, repr(time.monotonic()).encode()
        _, kind, job, pod, challenge, nonce, payload = body.split(b"\n", 6)
        key = self.ranks.key
        is_fresh = time.monotonic() - float(challenge) <= _CHALLENGE_SECONDS
        if not is_fresh or body != _sealed(
            key, b"call v1", self.ranks.uid, self.uid, challenge, nonce, payload
        ):
            return 403, b""
        inquiry = self.ranks.read(payload)
        self.ranks.report_to = inquiry["reportTo"]["address"], inquiry["reportTo"]["port"]
        self.ranks.directed_at.setdefault(self.ranks.report_to[0], time.time())
        if "changes" in inquiry and "directive" not in inquiry:  # once, since it is parsed once
            inquiry["directive"] = _patched(self.ranks.assignment, inquiry["changes"]["patch"])
        if "directive" in inquiry:
            self._follow(inquiry["directive"], len(payload))
        return 200, _sealed(key, b"answer v1", self.uid, nonce, json.dumps(self._status()).encode())

    def _follow(self, directive: dict[str, Any], size: int) -> None:
        ranks, attempt = self.ranks, directive["attempt"]
        if directive["kind"] != "run":
            self.state = "idle" if attempt >= self.attempt else self.state
            return
        if attempt > ranks.attempt:
            ranks.hosts = [host["address"] for host in directive["hosts"]]
            ranks.attempt, ranks.waiting, ranks.stalled = attempt, set(ranks.hosts), None
            ranks.assignment, ranks.assignment_bytes = directive, 0
        ranks.assignment_bytes += size
        if attempt == ranks.attempt and self.address in ranks.waiting:
            self.state, self.attempt, self.hears_next = "running", attempt, True
            ranks.waiting.remove(self.address)
            if not ranks.waiting:
                ranks.assigned[attempt] = time.time()

    def _status(self) -> dict[str, Any]:
        step = self.ranks.step() if self.attempt == self.ranks.attempt else 0
        progress = {
            "step": step,
            "steps": 10**6,
            "resumedStep": 0,
            "checkpointStep": 0,
            "saveSeconds": 0,
            "slowNode": -1,
        }
        return {
            "state": self.state,
            "attempt": self.attempt,
            "terminating": False,
            "hearsNext": self.hears_next,
            "saving": False,
            "quietFor": 0,
            "stuck": "",
            "unkillable": False,
            "progress": progress | {"loss": 10 / (1 + step), "tokensPerSecond": 1e6, "stepSeconds": step},
        }


class StandIns(contextlib.ExitStack):
    """The agents speak the protocol of lib/rpc. One thread answers for all, by the address called."""

    def __init__(self, server: ApiServer, namespace: str) -> None:
        super().__init__()
        self.jobs: dict[str, Ranks] = {}
        self._server = server
        self._namespace = namespace
        self._agents: dict[str, _Agent] = {}
        self._numbers = itertools.count(int(ipaddress.IPv4Address("127.1.0.1")))
        self._is_over = False
        listener = self.enter_context(socket.create_server(("", _AGENT_PORT), backlog=4096))
        answering = self.enter_context(ThreadPoolExecutor(1)).submit(self._answer_calls, listener)
        self.callback(answering.result)
        self.callback(setattr, self, "_is_over", True)

    @contextlib.contextmanager
    def starting_pods(self) -> Iterator[None]:
        """Meanwhile each pod of the namespace is bound to its node and runs, with no delay."""
        started: list[Future[None]] = []
        first_of_job = threading.Lock()
        with (
            ThreadPoolExecutor(4) as kubelets,
            self._server.watching_pods(
                self._namespace,
                lambda event: started.append(kubelets.submit(self._start, event, first_of_job)),
            ),
        ):
            try:
                yield
            finally:
                for each in started:
                    each.result()

    def _start(self, event: bytes, first_of_job: threading.Lock) -> None:
        metadata = json.loads(event)["object"]["metadata"]
        base = f"/api/v1/namespaces/{self._namespace}"
        path = f"{base}/pods/{metadata['name']}"
        owner = metadata["ownerReferences"][0]
        with first_of_job:
            if owner["name"] not in self.jobs:
                volumes = self._server.call("GET", path)["spec"]["volumes"]
                name = next(each["secret"]["secretName"] for each in volumes if "secret" in each)
                key = base64.b64decode(self._server.call("GET", f"{base}/secrets/{name}")["data"]["key"])
                self.jobs[owner["name"]] = Ranks(owner["uid"].encode(), key)
        address = str(ipaddress.IPv4Address(next(self._numbers)))
        self._agents[address] = _Agent(metadata["uid"].encode(), address, self.jobs[owner["name"]])
        target = {"name": metadata["annotations"]["deepscale.io/node"]}
        self._server.call(
            "POST", f"{path}/binding", {"metadata": {"name": metadata["name"]}, "target": target}
        )
        self._server.call("PATCH", f"{path}/status", running_status(["main"], address))

    def lose_node(self, job: str, rank: int) -> None:
        """Its agent falls silent, steps stop, and the agent before it reports that."""
        ranks = self.jobs[job]
        lost = self._agents[ranks.hosts[rank]]
        lost.is_lost = True
        ranks.stalled = time.time()
        self._agents[ranks.hosts[rank - 1]].hears_next = False

        def post(path: str, body: bytes) -> bytes:
            with contextlib.closing(http.client.HTTPConnection(*ranks.report_to)) as connection:
                connection.request("POST", path, body)
                return connection.getresponse().read()

        envelope = [b"call v1", ranks.uid, b"operator", post("/challenge", b""), secrets.token_hex().encode()]
        post("/call", _sealed(ranks.key, *envelope, json.dumps({"pod": lost.uid.decode()}).encode()))

    def _answer_calls(self, listener: socket.socket) -> None:
        calls: dict[int, tuple[socket.socket, bytearray]] = {}
        with select.epoll() as poller:
            poller.register(listener, select.EPOLLIN)
            while not self._is_over:
                for number, _ in poller.poll(0.1):
                    if number == listener.fileno():
                        connection = listener.accept()[0]
                        calls[connection.fileno()] = connection, bytearray()
                        poller.register(connection, select.EPOLLIN)
                    elif self._serve(*calls[number]):
                        calls.pop(number)[0].close()
        for connection, _ in calls.values():
            connection.close()

    def _serve(self, connection: socket.socket, received: bytearray) -> bool:
        """Returns whether the connection is done with."""
        with contextlib.suppress(ConnectionError):
            if not (more := connection.recv(1 << 18)):
                return True
            received += more
            agent = self._agents[connection.getsockname()[0]]
            head, is_whole, body = bytes(received).partition(b"\r\n\r\n")
            length = _BODY_LENGTH.search(head)
            if agent.is_lost or not is_whole or (length and len(body) < int(length[1])):
                return False
            code, answer = agent.answer(head.split(b" ", 2)[1], body)
            connection.sendall(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (code, len(answer), answer))
        return True
