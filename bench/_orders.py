"""Three ways to choose and order hosts, and the cost of each as the tools give it."""

import json
import random

from cluster.errors import run

from ._fabric import Place


def _tool(words: list[str], places: list[Place], order: list[Place]) -> dict[str, object]:
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    items: list[object] = [
        {
            "kind": "Node",
            "metadata": {"name": str(place), "labels": {"spine": str(place[0]), "leaf": str(place[1])}},
            "status": ready,
        }
        for place in places
    ]
    items += [
        {"kind": "Pod", "metadata": {"name": f"job-{rank}"}, "spec": {"nodeName": str(place)}}
        for rank, place in enumerate(order)
    ]
    flags = ["-t1", "-n1", "--levels=spine,leaf", "--from=-", "--output=json"]
    return dict(json.loads(run(*words, *flags, stdin=json.dumps(items))))


def ours(places: list[Place], degrees: list[str]) -> list[Place]:
    names = _tool(["topoassign", *degrees], places, [])["nodes"]
    assert isinstance(names, list)
    return [next(place for place in places if str(place) == name) for name in names]


def cost(places: list[Place], degrees: list[str], order: list[Place]) -> float:
    return float(str(_tool(["topoeval", "job", *degrees], places, order)["cost"]))


def best_fit(places: list[Place], count: int, level: int = 0) -> list[Place]:
    """Packs consecutive ranks: into the tightest domain that holds the rest, or else into the largest."""
    if level == 2:
        return places[:count]
    groups = [
        [place for place in places if place[level] == key] for key in sorted({p[level] for p in places})
    ]
    if fitting := [group for group in groups if len(group) >= count]:
        return best_fit(min(fitting, key=len), count, level + 1)
    largest = max(groups, key=len)
    rest = [place for place in places if place not in largest]
    return best_fit(largest, len(largest), level + 1) + best_fit(rest, count - len(largest), level)


def shuffled(places: list[Place], count: int) -> list[Place]:
    return random.Random(1).sample(places, count)
