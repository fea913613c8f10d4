"""The libraries that only benchmarks compare with. They are installed into the cache on first use."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = ["datasets==5.2.0", "trl==1.20.0"]


def folder() -> Path:
    """Has PACKAGES, and of their requirements only those that the environment lacks."""
    cache = Path(os.environ["DEEPSCALE_CACHE"])
    target = cache / f"peers-{hashlib.sha256(repr([sys.prefix, PACKAGES]).encode()).hexdigest()[:12]}"
    with (cache / "peers.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / ".complete").exists():
            print(f"Installing {' and '.join(PACKAGES)} into {target} (once)", file=sys.stderr)
            shutil.rmtree(target, ignore_errors=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
            # With --target alone, pip would fetch another PyTorch.
            report = json.loads(subprocess.check_output([*pip, "--dry-run", "--report=-", *PACKAGES]))
            lacking = [
                f"{each['metadata']['name']}=={each['metadata']['version']}" for each in report["install"]
            ]
            subprocess.run(
                [*pip, "--no-deps", f"--target={target}", *dict.fromkeys(PACKAGES + lacking)], check=True
            )
            (target / ".complete").touch()
    return target


def environment() -> dict[str, str]:
    """This process's variables, for a Python that is to import them."""
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder()), os.environ.get("PYTHONPATH")]))
    }
