"""The cluster's network: a bridge, and a router through which all traffic between nodes passes.

Every function acts on the network namespace of its caller, which is a confined one.
"""

from pathlib import Path

from .errors import run
from .machines import API_SERVICE, GATEWAY, Machine

_SWITCH_MAC_ADDRESS = "02:00:00:00:00:01"


def _ip(*commands: str) -> None:
    run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")


def _become_router() -> None:
    settings = Path("/proc/sys/net/ipv4")
    (settings / "ip_forward").write_text("1")
    for links in ("all", "default"):
        (settings / "conf" / links / "send_redirects").write_text("0")
    _ip("link set lo up")


def create_switch() -> None:
    _become_router()
    _ip(
        f"link add switch address {_SWITCH_MAC_ADDRESS} type bridge",
        f"address add {GATEWAY}/24 dev switch",
        f"address add {API_SERVICE}/32 dev lo",  # the only Service, so no kube-proxy is needed
        "link set switch up",
    )


def plug_in(machine: Machine, pid: int) -> None:
    """Gives the network namespace of process `pid` a link to the switch."""
    _ip(
        f"link add {machine.name} type veth peer name eth0 address {machine.mac_address} netns {pid}",
        f"link set {machine.name} master switch up",
        # A permanent entry keeps a dead node silent: failed ARP would be answered with "unreachable".
        f"neighbour replace {machine.address} lladdr {machine.mac_address} dev switch nud permanent",
        f"route replace {machine.pod_range} via {machine.address}",
    )


def unplug(machine: Machine) -> None:
    _ip(f"link delete {machine.name}")


def cut_off(machine: Machine, peers: list[Machine] | None, *, undo: bool = False) -> None:
    """Silently drops the traffic between its pods and those of `peers`, or with None all its traffic."""
    if peers is None:
        _ip(f"link set {machine.name} {'master switch' if undo else 'nomaster'}")
        return
    verb = "delete" if undo else "add"
    ways = [way for peer in peers for way in ((machine, peer), (peer, machine))]
    _ip(
        *(
            f"rule {verb} from {one.pod_range} to {other.pod_range} priority 100 blackhole"
            for one, other in ways
        )
    )


def configure_node(machine: Machine) -> None:
    _become_router()
    _ip(
        f"address add {machine.address}/32 dev eth0",
        "link set eth0 up",
        f"route add default via {GATEWAY} dev eth0 onlink",
    )
