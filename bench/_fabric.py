"""Hosts under a tree of switches whose uplinks are slow. Use it only through `run_confined`."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from cluster import packages
from cluster.errors import run

UPLINK_MBITS = 40
Place = tuple[int, int, int]  # spine, leaf, position


def run_confined(function: Callable[[], int | None]) -> int:
    """Calls a module's function in namespaces of its own, with `ip` and `tc`, and returns its exit code."""
    tools = packages.unpacked() / "tools"
    variables = os.environ | {
        "PATH": ":".join(
            [os.environ["PATH"], *(str(tools / folder) for folder in ("bin", "sbin", "usr/sbin"))]
        ),
        "LD_LIBRARY_PATH": ":".join(f"{tools}/{lib}/x86_64-linux-gnu" for lib in ("lib", "usr/lib")),
    }
    # Whatever happens to this process, the hosts and the ranks end with their PID namespace.
    confined = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    with_parent = ["setpriv", "--pdeathsig=KILL"]
    script = f"import {function.__module__} as bench; raise SystemExit(bench.{function.__name__}())"
    return subprocess.run([*with_parent, *confined, sys.executable, "-c", script], env=variables).returncode


class Fabric(ExitStack):
    def __init__(self, places: list[Place]) -> None:
        super().__init__()
        self.addresses = {place: f"10.79.0.{number}" for number, place in enumerate(places, 1)}
        self._holders: dict[Place, int] = {}
        self._uplink_ends: list[str] = []
        self._add_switch("core")
        for spine in sorted({place[0] for place in places}):
            self._add_switch(f"s{spine}", "core")
        for spine, leaf in sorted({place[:2] for place in places}):
            self._add_switch(f"s{spine}l{leaf}", f"s{spine}")
        for place in places:
            self._add_host(place)
        self.limit_uplinks(UPLINK_MBITS)

    def _add_link(self, name: str, *kind: str) -> None:
        run("ip", "link", "add", name, "type", *kind)
        self.callback(run, "ip", "link", "delete", name)

    def _add_switch(self, name: str, parent: str | None = None) -> None:
        self._add_link(name, "bridge")
        run("ip", "link", "set", name, "up")
        if parent is None:
            return
        self._add_link(f"up-{name}", "veth", "peer", "name", f"down-{name}")
        for end, switch in ((f"up-{name}", name), (f"down-{name}", parent)):
            run("ip", "link", "set", end, "master", switch, "up")
            self._uplink_ends.append(end)

    def _add_host(self, place: Place) -> None:
        # `cat` holds the host's namespace until its input closes, and its echo shows that it is inside.
        holder = self.enter_context(
            subprocess.Popen(
                ["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            )
        )
        assert holder.stdin and holder.stdout
        holder.stdin.write(b"\n")
        holder.stdout.read(1)
        self._holders[place] = holder.pid
        port = "h{}-{}-{}".format(*place)
        self._add_link(port, "veth", "peer", "name", "eth0", "netns", str(holder.pid))
        run("ip", "link", "set", port, "master", "s{}l{}".format(*place), "up")
        setup = f"address add {self.addresses[place]}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
        run(*self.on(place), "ip", "-batch", "-", stdin=setup)

    def limit_uplinks(self, mbits: float | None) -> None:
        """Sets the rate in each direction, headers included. None lifts the limit."""
        queue = "noqueue"
        if mbits is not None:  # a burst lasts about 3 ms at any rate
            queue = f"tbf rate {mbits:.3f}mbit burst {max(16, round(0.4 * mbits))}kb limit 4mb"
        changes = "".join(f"qdisc replace dev {end} root {queue}\n" for end in self._uplink_ends)
        run("tc", "-batch", "-", stdin=changes)

    def on(self, place: Place) -> list[str]:
        """The start of a command line that runs on that host."""
        return ["nsenter", f"--target={self._holders[place]}", "--net"]

    def bytes_sent(self) -> list[int]:
        """By each direction of each uplink so far."""
        rows = [line.split() for line in Path(f"/proc/{os.getpid()}/net/dev").read_text().splitlines()]
        return [int(row[9]) for row in sorted(rows) if row[0].startswith(("up-", "down-"))]
