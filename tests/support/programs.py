"""Jobs that run a program of the user's, and the Open MPI that some need."""

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

from support.training import job

SCRIPTS = Path(__file__).parent / "scripts"
OPEN_MPI = {"mpi4": "4.1.6", "mpi5": "5.0.11"}
LAUNCHERS = ["torch", "node", "deepspeed", "accelerate", *OPEN_MPI]
AWKWARD = """ it's "two"  words; $(touch hacked) `id` $HOME $$ {inputs.text} \\ * [a,b] é\nsecond line\n"""


def open_mpi(name):
    """Installs that Open MPI with mpi4py on first use, inside the environment, where pods see it too."""
    environment = Path(os.environ["CONDA_PREFIX"])
    cache = Path(os.environ["DEEPSCALE_CACHE"])
    prefix = environment / "opt" / f"openmpi-{OPEN_MPI[name]}"
    prefix.parent.mkdir(exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            installer = next(
                filter(shutil.which, ["micromamba", f"{cache}/bin/micromamba", "mamba", "conda"])
            )
            packages = [f"openmpi={OPEN_MPI[name]}", "mpi4py=4.1.2", "python=3.13"]
            subprocess.run(
                [
                    installer,
                    "create",
                    "-qy",
                    "-p",
                    prefix,
                    "--override-channels",
                    "-c",
                    "conda-forge",
                    *packages,
                ],
                env=os.environ | {"MAMBA_ROOT_PREFIX": str(cache / "mamba")},
                check=True,
            )
            (prefix / ".complete").touch()
    return prefix


def variables(launcher):
    """What an image with that launcher would set."""
    folders = [f"{os.environ['CONDA_PREFIX']}/bin", "/usr/bin", "/bin"]
    found = {"OMP_NUM_THREADS": "1", "DS_ACCELERATOR": "cpu"}
    if launcher in OPEN_MPI:
        prefix = open_mpi(launcher)
        folders.insert(1, f"{prefix}/bin")
        found["PYTHONPATH"] = f"{prefix}/lib/python3.13/site-packages"
    return found | {"PATH": ":".join(folders)}


def program(name, command, launcher="torch", env=None, container=None, pod=None, **spec):
    """A job that runs `command` on each rank."""
    if launcher == "node":
        command = ["torchrun", "--no-python", *command]
    listed = [{"name": key, "value": value} for key, value in (variables(launcher) | (env or {})).items()]
    first = {"name": "main", "command": command, "env": listed} | (container or {})
    template = {"spec": {"containers": [first]} | (pod or {})}
    return job(name, train=None, launcher=launcher.rstrip("45"), template=template, **spec)


def notes(output, kind):
    """What the ranks wrote to files named KIND-RANK.json, in rank order."""
    return [json.loads(path.read_text()) for path in sorted(output.glob(f"{kind}-*.json"))]
