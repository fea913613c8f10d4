"""The trainer's speed, memory, saves and restarts, beside transformers with DDP, FSDP2 and DeepSpeed.

It trains two Llamas in fp32, on one rank with two threads and on two ranks with one each, and takes about 30
minutes. A step is 2 x 512 tokens for 30M and 2 x 256 for 135M, so the update weighs more than in a real job,
and shorter steps would favour ours. The peers use SDPA, fused AdamW and TCMalloc, both eagerly and under
torch.compile. Ours runs at ZeRO 0, and on two ranks at 1 and 3 too. The best is compared with the best, and
all must give the same first losses. A virtual machine's speed can wander by 20% from step to step.

  speed   One step of each finds the leaders, which then take at least three steps in turns. The matrix rate
          is that of torch.mm on both cores.
  memory  VmHWM of the largest rank after two steps, with no checkpoint. Our leanest and the leanest peer
          start three times, in turns.
  resume  From a restart to the end of a step, with the checkpoint in the page cache.
  pause   The median of three saves between very short steps. Like ours, the peer keeps its staging buffers.
  link    `tc tbf` holds the link to the rate that carries the gradients in half a step, at ZeRO 0. Nothing
          can hide the sum of a tied embedding's gradient, which is complete only after the backward pass.
  python  On two ranks, the Python package trains the peers' own model, without TCMalloc, beside each eager
          peer of each ZeRO stage. After two steps they take three times BENCH_STEPS in turns.

BENCH_MODELS=30M BENCH_RANKS=1 BENCH_ROWS=speed BENCH_CONTESTANTS=ours,ddp chooses a part, and a wrong value
lists the right ones. BENCH_SEQUENCE, BENCH_STEPS and BENCH_RESUMES change the length and the counts.

The room for gains is small. MKL's products, which the peers make too, take about three quarters of a step,
and at 135M the weights, gradients and moments alone take 2,052 MiB.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from . import _tcmalloc
from ._fabric import Fabric, run_confined
from ._trainer_choice import Choice, choice_from_variables
from ._trainer_figures import Figures, Verdict, best, table, verdicts
from ._trainer_ranks import HOSTS, Contestant, Ranks, RanksFailed
from ._trainer_stages import compare_stages
from ._trainer_work import CORES, Case, write_inputs

_FRAME_OVER_PAYLOAD = 1514 / 1448  # of TCP on Ethernet


class _Contest:
    """Measures one case. Only one contestant runs at any moment."""

    def __init__(self, case: Case, choice: Choice, fabric: Fabric, folder: Path) -> None:
        self._case, self._choice, self._fabric, self._folder = case, choice, fabric, folder
        self.figures = Figures(case.model)
        self.failed: list[Contestant] = []
        self.by_stage: list[Verdict] = []

    def run(self) -> None:
        rows = set(self._choice.rows) - ({"link", "python"} if self._case.ranks == 1 else set())
        if "speed" in rows:
            self._measure_matrix_rate()
        if rows & {"speed", "memory", "link"}:
            self._race(rows)
        if "memory" in rows:
            self._weigh_the_leanest_again()
        if rows & {"pause", "resume"}:
            self._save_and_resume(rows)
        if "python" in rows:
            self.by_stage += compare_stages(self._start, 3 * self._choice.steps)

    def _chosen(self, kind: str) -> list[Contestant]:
        return self._choice.contestants(self._case.ranks, kind)

    def _start(self, who: Contestant, output: str = "", *, saves: bool = False) -> Ranks:
        return Ranks(who, self._case, self._fabric, self._folder / (output or str(who)), saves=saves)

    def _measure_matrix_rate(self) -> None:
        command = [sys.executable, "-m", f"{__package__}._matrix_rate"]
        printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": str(CORES)})
        self.figures.matrix_rates += json.loads(printed)

    def _time_step(self, ranks: Ranks) -> None:
        self.figures.step[ranks.contestant].append(ranks.advance().seconds)

    def _qualify(self, ranks: Ranks) -> None:
        """One step to warm up, and one that is timed."""
        ranks.advance()
        self._time_step(ranks)
        self.figures.memory[ranks.contestant].append(ranks.peak_resident_bytes())
        self.figures.first_steps[ranks.contestant] = ranks.steps[:2]
        self.figures.parameters[ranks.contestant] = ranks.parameters()

    def _fastest_at_first(self, kind: str) -> Contestant | None:
        """The heap still grows in the first timed step, so that is compared with no later one."""
        return best({who: seconds[:1] for who, seconds in self.figures.step.items()}, kind)

    def _race(self, rows: set[str]) -> None:
        with ExitStack() as alive:
            ours: dict[Contestant, Ranks] = {}
            for who in self._chosen("ours")[: None if rows & {"speed", "memory"} else 1]:
                ours[who] = alive.enter_context(self._start(who))
                self._qualify(ours[who])
                if "link" in rows and len(ours) == 1:
                    self._limit_link(ours[who])
                fastest = self._fastest_at_first("ours")
                for other in ours.keys() - {fastest}:
                    ours[other].close()
            leader = ours[fastest] if ours and fastest else None
            if rows & {"speed", "memory"}:
                for who in self._chosen("eager") + self._chosen("compiled"):
                    self._challenge(who, leader)
            while (
                leader and "speed" in rows and len(self.figures.step[leader.contestant]) < self._choice.steps
            ):
                self._time_step(leader)

    def _weigh_the_leanest_again(self) -> None:
        """A process has one peak, so each sample takes a new start, and the two steps of `_qualify`."""
        memory = self.figures.memory
        leanest = [who for who in (best(memory, "ours"), best(memory, "eager", "compiled")) if who]
        for number, who in enumerate(leanest * (self._choice.steps - 1)):
            with self._start(who, f"weighed-{number}") as ranks:
                ranks.advance(2)
                memory[who].append(ranks.peak_resident_bytes())

    def _challenge(self, peer: Contestant, ours: Ranks | None) -> None:
        """A peer goes on, in turns with ours, if its first timed step beats those of its kind so far."""
        try:
            with self._start(peer) as ranks:
                self._qualify(ranks)
                if "speed" not in self._choice.rows or self._fastest_at_first(peer.kind) != peer:
                    return
                for _ in range(self._choice.steps - 1):
                    if ours:
                        self._time_step(ours)
                    self._time_step(ranks)
        except RanksFailed as error:
            if error.contestant != peer:
                raise
            self.failed.append(peer)
            self.figures.notes.append(str(error))

    def _limit_link(self, ranks: Ranks) -> None:
        """To sum their gradients, each of two ranks must send as many bytes as those have."""
        who, megabytes = ranks.contestant, 4 * self._case.model.parameters() / 1e6
        for number in range(self._choice.steps):
            if number:
                self._time_step(ranks)
            mbits = 8 * megabytes / (median(self.figures.step[who]) / 2)
            self._fabric.limit_uplinks(mbits * _FRAME_OVER_PAYLOAD)
            before = max(self._fabric.bytes_sent())
            self.figures.limited_step[who].append(ranks.advance().seconds)
            sent = (max(self._fabric.bytes_sent()) - before) / 1e6
            self._fabric.limit_uplinks(None)
        self.figures.notes.append(
            f"The limited link took {mbits:.0f} Mbit/s. A step sent {sent:.0f} MB each way,"
            f" for {megabytes:.0f} MB of gradients."
        )

    def _save_and_resume(self, rows: set[str]) -> None:
        """Of the peers, FSDP2 has the least to copy once it can shard, and DDP is the soonest to start."""
        pairs = [(who, who) for who in self._chosen("ours")[:1]]
        if peers := [who for who in self._chosen("eager") if who.system != "deepspeed"]:
            pairs.append((peers[-1 if self._case.ranks > 1 else 0], peers[0]))
        for saver, _ in pairs:
            with self._start(saver, f"saved-{saver.kind}", saves=True) as ranks:
                # By the third step the first save is complete.
                ranks.advance(max(3, self._choice.steps + 1) if "pause" in rows else 3)
            if "pause" in rows:
                self.figures.pause[saver] = ranks.pauses()
        for _, who in pairs * (self._choice.resumes if "resume" in rows else 0):
            os.sync()
            with self._start(who, f"saved-{who.kind}") as ranks:
                step = ranks.advance()
            if step.number == 1:
                raise RanksFailed(who, "it found no checkpoint to resume")
            self.figures.resume[who].append(step.seconds)
            self.figures.resume_without_step[who].append(step.seconds_before)


def _measure(case: Case, choice: Choice, fabric: Fabric) -> list[Verdict]:
    model, began = case.model, time.monotonic()
    print(
        f"{case}: {model.parameters():,} parameters, steps of {model.batch} x {model.sequence} tokens,"
        f" {case.ranks} rank(s) of {CORES // case.ranks} thread(s)",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        contest = _Contest(case, choice, fabric, Path(folder))
        try:
            contest.run()
            failures = [(f"{who} could not run", False) for who in contest.failed]
        except RanksFailed as error:
            failures = [(str(error), False)]
    print(*table(contest.figures), f"  That took {time.monotonic() - began:.0f} s.", sep="\n", flush=True)
    return [*verdicts(contest.figures, choice.rows), *contest.by_stage, *failures]


def _report() -> int:
    choice = choice_from_variables()
    results: dict[str, list[Verdict]] = {}
    with Fabric(HOSTS) as fabric:
        for model in choice.models:
            with tempfile.TemporaryDirectory() as inputs:
                write_inputs(model, Path(inputs))
                for case in (Case(model, ranks, Path(inputs)) for ranks in choice.ranks):
                    fabric.limit_uplinks(None)
                    results[str(case)] = _measure(case, choice, fabric)
    lines = (
        f"{case}: "
        + ("; ".join(text if met else f"MISSED: {text}" for text, met in each) or "nothing to judge")
        for case, each in results.items()
    )
    print(" | ".join(lines))
    return 0 if all(met for each in results.values() for _, met in each) else 1


def main() -> int:
    _tcmalloc.library()  # while there is a network
    return run_confined(_report)
