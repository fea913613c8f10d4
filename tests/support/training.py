"""Small jobs, and ways to run them and read what they wrote."""

import contextlib
import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
from cluster import wait_until

TEXT = "".join(f"{n} times {n % 7} makes {n * (n % 7)}.\n" for n in range(400))
ENDLESS = 10**8  # steps; a test stops such a job once it has seen what it waits for
MODEL = {
    "vocab_size": 256,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


def layout(replicas=1, tensor=1, pipeline=1, expert=1, zero=0, offload=False, context=1, virtual=1, **train):
    """The fields of a job that say how it is split, and any others of `train`."""
    sharding = {"stage": zero, "offloadOptimizer": offload, "offloadParameters": offload and zero == 3}
    return {
        "slotsPerNode": replicas * tensor * pipeline * context,
        "parallelism": {"tensor": tensor, "pipeline": pipeline, "expert": expert}
        | {name: degree for name, degree in (("context", context), ("virtualStages", virtual)) if degree > 1},
        "train": {"zero": sharding} | train,
    }


def merged(base, patch):
    """A JSON merge patch: mappings merge, and None removes."""
    if not isinstance(base, dict) or not isinstance(patch, dict):
        return patch
    result = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


def job(name="job", **spec):
    train = {
        "model": MODEL,
        "data": {"path": "text.txt", "sequenceLength": 16},
        "steps": 6,
        "globalBatchSize": 12,
        "microBatchSize": 2,
        "optimizer": {"lr": 0.003, "schedule": "constant"},
        "checkpoint": {"everySteps": 2},
    }
    return {
        "apiVersion": "deepscale.io/v1alpha1",
        "kind": "DeepScaleJob",
        "metadata": {"name": name},
        "spec": merged({"nodes": 1, "volume": {"claimName": "shared"}, "train": train}, spec),
    }


@contextlib.contextmanager
def start_job(folder, manifest, *flags, variables=None, prefix=(), stderr=subprocess.PIPE):
    """Yields `deepscale run` in `folder`, and then kills it. `prefix` is a command to run it under."""
    file = f"{manifest['metadata']['name']}.yaml"
    (folder / file).write_text(json.dumps(manifest))
    command = [*prefix, "deepscale", "run", file, *flags]
    environment = os.environ | (variables or {})
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run_job(folder, manifest, *flags, code=0):
    """Returns what it printed."""
    with start_job(folder, manifest, *flags) as process:
        return finish(process, code)


def write_packed(path, tokens, mask, starts, length, /, **described):
    """In the format of `deepscale tokenize`."""
    description = json.dumps({"version": 2, "id": "one", "sequenceLength": length} | described)
    appended = np.frombuffer(description.encode(), np.uint8)
    files = {
        path: (tokens, appended, np.array(starts, "<u8")),
        path.with_suffix(".mask.npy"): (mask, appended),
    }
    for name, arrays in files.items():
        with name.open("wb") as file:
            for array in arrays:
                np.save(file, array)


def read_metrics(output):
    """The whole lines of a job's metrics.jsonl."""
    path = output / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Workspace:
    """A folder with text.txt, in which `deepscale run` works or which a cluster has as its volume."""

    def __init__(self, folder: Path):
        self.folder = folder
        (folder / "text.txt").write_text(TEXT)

    def output(self, name="job"):
        return self.folder / "runs" / name

    def start(self, name="job", *, threads=1, stderr=subprocess.PIPE, variables=None, **spec):
        variables = {"OMP_NUM_THREADS": str(threads)} | (variables or {})
        return start_job(self.folder, job(name, **spec), variables=variables, stderr=stderr)

    def run(self, name="job", *, code=0, **spec):
        """Returns what it printed."""
        with self.start(name, **spec) as process:
            return finish(process, code)

    def metrics(self, name="job"):
        return read_metrics(self.output(name))

    def losses(self, name="job"):
        """By step, as the last attempt to make each computed it."""
        return list({line["step"]: line["loss"] for line in self.metrics(name)}.values())

    def await_steps(self, name="job", *, attempt=1, count=5):
        def made():
            return sum(line["attempt"] == attempt for line in self.metrics(name)) >= count

        wait_until(made, f"{count} steps of attempt {attempt} of {name}")

    def restarts(self, name="job"):
        """For each, where its state came from and how many steps it made again."""
        return [
            (after["resumedFrom"], before["step"] + 1 - after["step"])
            for before, after in itertools.pairwise(self.metrics(name))
            if before["attempt"] != after["attempt"]
        ]

    def checkpoints(self, name="job"):
        return sorted(int(path.name[5:]) for path in self.output(name).glob("checkpoints/step-*"))

    def assert_undisturbed(self, name="job", **spec):
        """Every line that any attempt wrote has the very loss of a run that met no fault."""
        lines = self.metrics(name)
        steps = max(line["step"] for line in lines)
        train = {"steps": steps, "checkpoint": {"everySteps": steps}}
        self.run(f"{name}-undisturbed", **merged(spec, {"train": train}))
        wanted = self.losses(f"{name}-undisturbed")
        assert {line["step"] for line in lines} == set(range(1, steps + 1))
        assert [line["loss"] for line in lines] == [wanted[line["step"] - 1] for line in lines]


def finish(process, code):
    printed = process.communicate(timeout=300)[1]
    assert process.returncode == code, printed
    return printed


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_running(pid, name=""):
    """The kernel keeps 15 letters of a program's name."""
    try:
        start, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
        return rest.split()[0] != "Z" and start.endswith(name)
    except (FileNotFoundError, ProcessLookupError):
        return False


def agents_of(process):
    """Without the ranks of an agent that was killed, which are left to `deepscale run` to reap."""
    return list(filter(is_running, children(process.pid)))


def ranks_of(process):
    all_children = [child for agent in agents_of(process) for child in children(agent)]
    return [child for child in all_children if not is_running(child, "deepscale-bucke")]


def snapshot(folder):
    """Without what a job's agents write whatever its ranks do."""
    own = [folder / "logs", folder / ".deepscale/leases"]
    files = [path for path in folder.rglob("*") if not any(map(path.is_relative_to, own))]
    return {path: path.read_bytes() for path in files if path.is_file()}
