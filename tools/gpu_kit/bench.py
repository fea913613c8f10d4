"""run bench: tokens a second, MFU and memory beside three peers, and where a step's time goes."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import torch

from gpu_kit.build import Programs
from gpu_kit.cases import CASES, Case, write_tokens
from gpu_kit.families import VOCABULARY
from gpu_kit.processes import Fault, Json, run_probe

PEERS = ("eager", "liger", "compiled")
WARM_UP_STEPS, TIMED_STEPS = 2, 3


def matrix_rate(on_cpu: bool) -> float:
    """FLOPs a second on a large product. A card far below its usual rate is not fit to be timed."""
    size, count = (128, 5) if on_cpu else (8192, 100)
    matrix = torch.randn(size, size, dtype=torch.bfloat16, device="cpu" if on_cpu else "cuda")
    for _ in ("warm-up", "timed"):
        began = time.monotonic()
        for _ in range(count):
            product = matrix @ matrix.T
        product[0, 0].item()
    return count * 2 * size**3 / (time.monotonic() - began)


def step_seconds(result: Json) -> float:
    return float(statistics.median(b - a for a, b in pairwise(result["stepEnds"][WARM_UP_STEPS:])))


def run_peers(train: Json, seconds: float) -> dict[str, Json]:
    command = [sys.executable, "-m", "gpu_kit.peers", json.dumps(train)]
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    try:
        done = subprocess.run(command, env=os.environ | loopback, capture_output=True, timeout=seconds)
        printed, missing = (
            done.stdout,
            f"exit code {done.returncode}: {done.stderr[-300:].decode(errors='replace')}",
        )
    except subprocess.TimeoutExpired as late:
        printed, missing = late.stdout or b"", "the time was up"
    results = {each["peer"]: each for each in map(json.loads, re.findall(rb"(?m)^\{.*\}$", printed))}
    return {peer: results.get(peer, {"fault": missing}) for peer in PEERS}


def print_speeds(case: Case, ours: Json, peers: dict[str, Json]) -> None:
    print(f"  {'':10}{'tokens/s':>10}{'MFU':>8}{'GiB':>8}{'loss':>8}{'first step':>12}")
    for name, result in ({"deepscale": ours} | peers).items():
        if "stepEnds" not in result:
            print(f"  {name:10}not measured: {result.get('absent') or result['fault']}")
            continue
        rate = case.batch * case.length / step_seconds(result)
        share = f"{rate * ours['flopsPerToken'] / ours['peakFlops']:.1%}" if ours["peakFlops"] else "-"
        memory = f"{result['peakBytes'] / 2**30:.1f}" if result["peakBytes"] else "-"
        first = result["stepEnds"][1] - result["stepEnds"][0]
        print(f"  {name:10}{rate:10,.0f}{share:>8}{memory:>8}{result['loss']:8.2f}{first:10.1f} s")
    if timed := {name: step_seconds(result) for name, result in peers.items() if "stepEnds" in result}:
        fastest = min(timed, key=timed.__getitem__)
        print(f"  {timed[fastest] / step_seconds(ours):.2f} times as fast as the fastest peer, {fastest}")


def kernel_name(name: str) -> str:
    if own := re.search(r"run_row<deepscale::kernels::(\w+)", name):
        return f"deepscale {own[1]}"
    if library := re.search("cudnn|flash", name):
        return f"attention ({library[0]})"
    if re.search("nvjet|gemm|cutlass", name, re.IGNORECASE):
        return "matrix products"
    return re.sub(r"void |at::native::|\(anonymous namespace\)::|c10::", "", name)[:100]


def print_profile(ours: Json) -> None:
    calls: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for name, (count, total) in ours["profile"].items():
        calls[kernel_name(name)] += count
        seconds[kernel_name(name)] = seconds.get(kernel_name(name), 0) + total
    step = step_seconds(ours)
    print(f"  Opening the device and checking the fused operations took {ours['joinSeconds']:.1f} s.")
    print(
        f"  A step takes {step * 1000:.0f} ms. Under the profiler its {calls.total()} calls took"
        f" {sum(seconds.values()) * 1000:.0f} ms, and the host waited {ours['waits']} times:"
    )
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True)[:10]:
        print(f"  {seconds[name] / sum(seconds.values()):7.1%}{calls[name]:7}  {name}")


def bench(programs: Programs, work: Path, on_cpu: bool, names: list[str], minutes: float) -> int:
    """Returns 1 unless all that was asked for could be measured."""
    deadline, is_complete = time.monotonic() + 60 * minutes, True
    tokens = write_tokens(work, VOCABULARY if on_cpu else 32000, 1_000_000)
    device = "The CPU" if on_cpu else torch.cuda.get_device_name()
    print(
        f"{device} multiplies large matrices in bf16 at {matrix_rate(on_cpu) / 1e12:.3g} TFLOP/s.", flush=True
    )
    torch.cuda.empty_cache()
    for index, name in enumerate(names):
        if time.monotonic() > deadline:
            print(f"\nThe time is up. For the rest: run bench --case {' --case '.join(names[index:])}")
            return 1
        case = CASES[name].tiny() if on_cpu else CASES[name]
        print(
            f"\n{name}: {case.batch} samples of {case.length} tokens, {case.micro_batch} at a time",
            flush=True,
        )
        train = {
            "model": case.config,
            "data": {"path": str(tokens), "sequenceLength": case.length, "shuffle": False},
            "steps": WARM_UP_STEPS + TIMED_STEPS,
            "globalBatchSize": case.batch,
            "microBatchSize": case.micro_batch,
            "optimizer": {"schedule": "constant"},
            "precision": "bf16",
        }
        try:
            ours = run_probe(programs.probe, "steps", json.dumps(train), seconds=deadline - time.monotonic())
        except Fault as fault:
            print(f"  deepscale not measured: {fault}")
            is_complete = False
            continue
        peers = run_peers(train, deadline - time.monotonic())
        is_complete = is_complete and not any("fault" in result for result in peers.values())
        print_speeds(case, ours, peers)
        print_profile(ours)
    return int(not is_complete)
