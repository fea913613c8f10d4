"""run check: the kernels, the same bits twice and after a kill, every layout, and the host's waits.

The ranks of a layout share one GPU, and talk through NCCL's sockets.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gpu_kit.build import Programs
from gpu_kit.cases import write_tokens
from gpu_kit.families import LAYOUTS, VOCABULARY, family_config
from gpu_kit.processes import Fault, Json, Layout, read_metrics, run_probe, run_trainer
from gpu_kit.reference import OPTIMIZER, Reference, save_random_model


@dataclass
class Report:
    counts: dict[str, int] = field(default_factory=lambda: {"passed": 0, "failed": 0, "skipped": 0})

    def add(self, name: str, fault: str = "", skipped: str = "") -> None:
        verdict = "failed" if fault else "skipped" if skipped else "passed"
        self.counts[verdict] += 1
        print(f"{verdict:8}{name}" + (f": {fault or skipped}" if fault or skipped else ""), flush=True)

    def judge(self, name: str, verdict: Callable[[], str | None]) -> None:
        """`verdict` raises a Fault, or may return why it had nothing to check."""
        try:
            self.add(name, skipped=verdict() or "")
        except Fault as fault:
            self.add(name, fault=str(fault))


class Checks:
    def __init__(self, programs: Programs, work: Path, on_cpu: bool) -> None:
        self._programs, self._work, self._on_cpu = programs, work, on_cpu
        self.stopping = threading.Event()
        self._head_size = 8 if on_cpu else 64
        self._tokens = write_tokens(work, VOCABULARY, 400_000)

    def _train(self, family: str, length: int, dropout: float) -> Json:
        length = 24 if self._on_cpu else length
        return {
            "model": family_config(family, self._head_size, length, dropout),
            "data": {"path": str(self._tokens), "sequenceLength": length, "shuffle": False},
            "steps": 3,
            "globalBatchSize": 12,
            "microBatchSize": 2,
            "optimizer": {"schedule": "constant"},
            "precision": "bf16",
        }

    def _run(
        self, train: Json, layout: Layout, output: Path, kill_when: Callable[[], bool] = lambda: False
    ) -> None:
        run_trainer(
            self._programs.trainer, train, layout, output, lambda: self.stopping.is_set() or kill_when()
        )

    def kernels(self, report: Report) -> None:
        probes = {"": self._programs.probe}
        if self._on_cpu:
            probes["as a GPU's threads run them, "] = self._programs.emulated_probe
        for prefix, probe in probes.items():
            try:
                for result in run_probe(probe, "kernels"):
                    report.add(**result | {"name": prefix + result["name"]})
            except Fault as fault:
                report.add(prefix + "the kernels", str(fault))

    def repeats(self, family: str, layout: Layout, lora: Json | None = None) -> None:
        """The killed run's first attempt is the repeat, and its second is the resume."""
        # Attention adds in a changing order only over several blocks of keys.
        train = self._train(family, 1024, dropout=0.1) | {"checkpoint": {"everySteps": 3}, "lora": lora}
        killed, whole = (self._work / f"{family} {layout} {name}" for name in ("killed", "whole"))

        def is_past_a_save() -> bool:
            return any(killed.glob("checkpoints/step-*")) and len(read_metrics(killed)) > 3

        self._run(train | {"steps": 10**6}, layout, killed, is_past_a_save)
        train["steps"] = len(read_metrics(killed)) + 2
        for output in (killed, whole):
            self._run(train, layout, output)
        lines, wanted = read_metrics(killed), read_metrics(whole)
        if [line["step"] for line in lines].count(1) > 1:
            raise Fault("it started again from the first step")
        for line in lines:
            for key in ("loss", "gradNorm"):
                if line[key] != (other := wanted[line["step"] - 1][key]):
                    raise Fault(
                        f"step {line['step']}: {key} is {line[key]} in one run and {other} in the other"
                    )
        if len({(output / "model/model.safetensors").read_bytes() for output in (killed, whole)}) > 1:
            raise Fault("the final weights differ")

    def waits(self, family: str) -> str | None:
        train = self._train(family, 192, dropout=0.1) | {"steps": 1}
        if self._on_cpu:
            train["precision"] = "fp32"  # ATen's grouped product for CPUs reads each size
        one, three = (
            run_probe(self._programs.probe, "steps", json.dumps(train | {"globalBatchSize": 2 * count}))
            for count in (1, 3)
        )
        if one["waits"] == 0:
            raise Fault("the profiler saw no wait at all, though every step ends with one")
        if LAYOUTS[family].expert > 1 and not one["groupsExperts"]:
            return "this GPU has no grouped product"
        if three["waits"] != one["waits"]:
            raise Fault(f"{one['waits']} waits with one micro-batch, and {three['waits']} with three")
        return None

    def layouts(self, family: str, pool: ThreadPoolExecutor) -> Iterator[tuple[str, Callable[[], None]]]:
        """Starts the runs. transformers is not made for threads, so the verdicts load it in the caller's."""
        train = self._train(family, 192, dropout=0)
        save_random_model(train["model"], self._work / family)
        train |= {"model": str(self._work / family), "optimizer": OPTIMIZER}
        reference = Reference.of(train)

        def verdict(run: Future[None], output: Path, precision: str) -> None:
            run.result()
            reference.compare(output, precision)

        for precision, layout in (("fp32", LAYOUTS[family]), ("bf16", LAYOUTS[family]), ("fp16", Layout())):
            output = self._work / f"{family}-{precision}"
            own = (
                train
                | {"precision": precision}
                | ({"lossScale": {"initial": 256}} if precision == "fp16" else {})
            )
            run = pool.submit(self._run, own, layout, output)
            yield (
                f"{family} equals transformers in {precision} ({layout})",
                partial(verdict, run, output, precision),
            )


def check(programs: Programs, work: Path, on_cpu: bool) -> int:
    began, report, checks = time.monotonic(), Report(), Checks(programs, work, on_cpu)
    checks.kernels(report)  # alone, for the memory that the real sizes take
    pool = ThreadPoolExecutor(min(4, max(2, len(os.sched_getaffinity(0)) // 4)))
    try:
        verdicts: list[tuple[str, Callable[[], str | None]]] = []
        repeated = [(family, Layout()) for family in LAYOUTS]
        repeated += [(family, Layout(plain=True)) for family in ("gpt2", "mixtral")]
        repeated += [(family, LAYOUTS[family]) for family in ("gpt_neox", "deepseek_v2")]
        for family, layout in repeated:
            run = pool.submit(checks.repeats, family, layout)
            verdicts.append((f"{family} repeats and resumes bit for bit ({layout})", run.result))
        run = pool.submit(checks.repeats, "mixtral", Layout(data=2, zero=3), {"rank": 8, "dropout": 0.1})
        verdicts.append(("mixtral with LoRA repeats and resumes bit for bit", run.result))
        claim = "reads no tensor's value" if on_cpu else "never makes the host wait"
        for family in ("gpt2", "deepseek_v2"):
            counting = pool.submit(checks.waits, family)
            verdicts.append((f"{family} {claim} in a micro-batch", counting.result))
        for family in LAYOUTS:
            verdicts += checks.layouts(family, pool)
        for name, verdict in verdicts:
            report.judge(name, verdict)
    finally:
        checks.stopping.set()
        pool.shutdown(cancel_futures=True)
    print(f"The checks took {time.monotonic() - began:.0f} s.")
    print(", ".join(f"{count} {verdict}" for verdict, count in report.counts.items()))
    return int(report.counts["failed"] > 0)
