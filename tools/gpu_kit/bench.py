"""run bench: tokens a second, MFU and memory beside three peers, and where a step's time goes.

The speed is the median of the timed steps, MFU is counted as the planner counts it, and the memory is the
most that the allocator has held for tensors. Each program draws its own first weights, so the losses are only
alike. The first step includes compiling kernels and checking attention. Liger's experts compute in fp32,
since autocast does not reach them. A healthy H100 reaches 700 to 800 TFLOP/s on the large product.
"""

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

# The likely fastest comes first, in case the time runs out. Liger tunes its kernels for experts for minutes.
PEERS = ("compiled", "eager", "liger")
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


def run_peer(peer: str, trains: dict[str, Json], seconds: float) -> dict[str, Json]:
    """Its result for each case. A process serves one peer, since Liger changes transformers' classes."""
    command = [sys.executable, "-m", "gpu_kit.peers", peer, json.dumps(trains)]
    variables = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    variables["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"  # some need nearly all of the memory
    try:
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, timeout=seconds)
        printed = done.stdout
        missing = f"exit code {done.returncode}: {done.stderr[-300:].decode(errors='replace')}"
    except subprocess.TimeoutExpired as late:
        printed, missing = late.stdout or b"", "the time was up"
    results = {each["case"]: each for each in map(json.loads, re.findall(rb"(?m)^\{.*\}$", printed))}
    return {name: results.get(name, {"fault": missing}) for name in trains}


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
        ratio = timed[fastest] / step_seconds(ours)
        print(f"  {ratio:.2f} times as fast as the fastest measured peer, {fastest}")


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


def train_of(case: Case, tokens: Path) -> Json:
    return {
        "model": case.config,
        "data": {"path": str(tokens), "sequenceLength": case.length, "shuffle": False},
        "steps": WARM_UP_STEPS + TIMED_STEPS,
        "globalBatchSize": case.batch,
        "microBatchSize": case.micro_batch,
        "optimizer": {"schedule": "constant"},
        "precision": "bf16",
    }


def bench(programs: Programs, work: Path, on_cpu: bool, names: list[str], minutes: float) -> int:
    """Returns 1 if anything failed, or was left out for lack of time."""
    deadline = time.monotonic() + 60 * minutes
    device = "The CPU" if on_cpu else torch.cuda.get_device_name()
    print(f"{device} multiplies large matrices in bf16 at {matrix_rate(on_cpu) / 1e12:.3g} TFLOP/s.")
    torch.cuda.empty_cache()
    tokens = write_tokens(work, VOCABULARY if on_cpu else 32000, 1_000_000)
    cases = {name: CASES[name].tiny() if on_cpu else CASES[name] for name in names}
    trains = {name: train_of(case, tokens) for name, case in cases.items()}
    ours: dict[str, Json] = {}
    for name, case in cases.items():
        print(
            f"\n{name}: {case.batch} samples of {case.length} tokens, {case.micro_batch} at a time",
            flush=True,
        )
        try:
            seconds = max(0, deadline - time.monotonic())
            ours[name] = run_probe(programs.probe, "steps", json.dumps(trains[name]), seconds=seconds)
            print_profile(ours[name])
        except Fault as fault:
            print(f"  not measured: {fault}")
    print("\nMeasuring the peers", flush=True)
    measured = {name: trains[name] for name in ours}
    peers = {peer: run_peer(peer, measured, max(0, deadline - time.monotonic())) for peer in PEERS}
    for name, result in ours.items():
        print(f"\n{name}")
        print_speeds(cases[name], result, {peer: results[name] for peer, results in peers.items()})
    if time.monotonic() > deadline:
        print("\nThe time ran out. Allow more with --minutes, or choose with --case.")
    has_fault = any("fault" in result for results in peers.values() for result in results.values())
    return int(has_fault or len(ours) < len(cases))
