"""The operator's memory, speed and idle work, against the real API server with 5,000 Nodes.

DEEPSCALE_BENCH_PARTS chooses among large, peers (which needs large), idle and tenth, with commas between.
DEEPSCALE_BENCH_SCALE multiplies the numbers of nodes, pods and jobs. DEEPSCALE_BENCH_ROUNDS defaults to 3.

It takes ten minutes. The cluster has Nodes of 12 kB and 20,000 unrelated pods of 10 kB, and is measured again
at a tenth of its size. The benchmark plays the scheduler, the kubelets and the agents, which speak the real
protocol on loopback. Of its 500 jobs, 50 wait for more nodes than there are. A webhook holds up the status
writes of a twentieth of the others while one recovers, which is timed from the loss of its node. A standby
has taken over when it has called an agent of every job.

The three creators of pods take turns, each alone with the API server. The bare client has its requests ready,
parses no answer, and uses 16 connections as the operator does. The Job controller has no rate limit, and its
place before or behind the operator changes from run to run. A recovery is timed from the operator's write of
its verdict. The new pod starts at once, and one stand-in parses an assignment for all.

The API server and etcd share the operator's cores, and do most of the work of creating pods and of the first
list. With etcd 3.4.16 the API server cannot answer that list from its memory.
"""

import os
import sys
from statistics import median

from cluster import ClusterError
from cluster.errors import run

from ._fabric import run_confined
from ._operator_trials import Figures, measure

_PARTS = ("large", "peers", "idle", "tenth")
_ROWS = {
    "peak_mebibytes": "peak resident MiB, with the large job",
    "crowded_mebibytes": "peak resident MiB, with all jobs",
    "to_lead": "seconds for the first list",
    "to_create": "seconds from apply to the pods",
    "bare_client": "  a bare client",
    "indexed_job": "  an Indexed Job",
    "to_reassign": "seconds from detection to every assignment",
    "recovery_writes": "  writes to the API server",
    "assignment_kilobytes": "  kB to each agent",
    "idle_percent": "percent of a core while nothing fails",
    "progress_gaps": "  seconds between a job's writes",
    "woken_by_a_used_node": "jobs woken by a label on a Node in use",
    "woken_by_a_free_node": "  on a free Node",
    "to_recover": "seconds for a small job to recover",
    "to_recover_beside_slow_jobs": "  while other jobs' writes take 25 s",
    "to_take_over": "seconds from the lease to a standby's lead",
}
_MUST_SCALE = ("peak_mebibytes", "crowded_mebibytes", "to_lead", "to_create", "to_reassign", "idle_percent")


def _settings() -> tuple[float, int, set[str]]:
    parts = set(os.environ.get("DEEPSCALE_BENCH_PARTS", ",".join(_PARTS)).split(","))
    if (
        not parts <= set(_PARTS)
        or not parts & {"large", "idle"}
        or ("peers" in parts and "large" not in parts)
    ):
        sys.exit("DEEPSCALE_BENCH_PARTS: give large, idle or both, and perhaps tenth, or peers with large")
    try:
        scale = float(os.environ.get("DEEPSCALE_BENCH_SCALE", 1))
        rounds = int(os.environ.get("DEEPSCALE_BENCH_ROUNDS", 3))
    except ValueError:
        scale = rounds = 0
    if not 0.05 <= scale <= 4 or rounds < 1:
        sys.exit(
            "DEEPSCALE_BENCH_SCALE must be from 0.05 to 4, and DEEPSCALE_BENCH_ROUNDS a whole number from 1"
        )
    return scale, rounds, parts


def _shown(figures: Figures) -> Figures:
    for name, title in _ROWS.items():
        if values := getattr(figures, name):
            print(f"  {title:<46}{median(values):8.2f}  ({min(values):.2f} to {max(values):.2f})", flush=True)
    return figures


def _judge(full: Figures) -> dict[str, bool]:
    results = {}
    for peaks, most in ((full.peak_mebibytes, 100), (full.crowded_mebibytes, 150)):
        if peaks:
            results[f"{max(peaks):.0f} MiB ({most})"] = max(peaks) <= most
    if full.bare_client:
        bare, job = (median(full.to_create) / median(peer) for peer in (full.bare_client, full.indexed_job))
        results[f"pods in {bare:.2f} of a bare client's time (1.25)"] = bare <= 1.25
        results[f"{job:.2f} of an Indexed Job's (1)"] = job < 1
    if full.to_reassign:
        seconds, pods = median(full.to_reassign), max(full.pods_replaced)
        results[f"reassigned in {seconds:.2f} s (2) with {pods} pod created (1)"] = seconds <= 2 and pods == 1
    if full.idle_percent:
        load, gap = median(full.idle_percent), min(full.progress_gaps, default=0)
        results[f"idle at {load:.1f}% of a core (12.5)"] = load < 12.5
        results[f"progress at most every {gap:.1f} s (10)"] = round(gap, 1) >= 10
        results[f"{full.other_idle_writes} other writes (0)"] = full.other_idle_writes == 0
        woken = max(full.woken_by_a_used_node), max(full.woken_by_a_free_node)
        results["a Node wakes {:g} job, and a free one {:g} (1, 0)".format(*woken)] = woken <= (1, 0)
        delay = median(full.to_recover_beside_slow_jobs) - median(full.to_recover)
        results[f"slow jobs delay a recovery by {delay:.2f} s (0.5)"] = delay <= 0.5
        results[f"a standby leads after {full.to_take_over[0]:.2f} s (2)"] = full.to_take_over[0] <= 2
    return results


def _judge_growth(full: Figures, tenth: Figures) -> dict[str, bool]:
    ratios = {
        _ROWS[name]: median(getattr(full, name)) / median(getattr(tenth, name))
        for name in _MUST_SCALE
        if getattr(full, name)
    }
    print("At ten times the size")
    for title, ratio in ratios.items():
        print(f"  {title:<46}{ratio:8.1f} times")
    worst = max(ratios, key=ratios.__getitem__)
    return {f"ten times the size takes {ratios[worst]:.1f} times the {worst} (10)": ratios[worst] <= 10}


def _report() -> int:
    run("ip", "link", "set", "lo", "up")
    run("mount", "-t", "tmpfs", "bench", "/dev/shm")  # etcd's data goes with the namespace
    scale, rounds, parts = _settings()
    try:
        full = _shown(measure(scale, rounds, parts))
        results = _judge(full)
        if "tenth" in parts:
            results |= _judge_growth(full, _shown(measure(scale / 10, rounds, parts - {"peers"})))
    except ClusterError as error:
        sys.exit(f"./dev bench operator: {error}")
    verdicts = "; ".join(text if is_met else f"MISSED: {text}" for text, is_met in results.items())
    print(verdicts if scale == 1 else f"at {scale:g} of the targets' size: {verdicts}")
    return 0 if all(results.values()) else 1


def main() -> int:
    return run_confined(_report)
