"""Runs the cases in on_ranks/ on every rank at once, since a Python with PyTorch is slow to start."""

import os
import socket
import subprocess
import sys
from pathlib import Path

CASES = Path(__file__).with_name("on_ranks")
# On four ranks the script has a process group of its own, whose store the package must then use.
WITH_GROUP = (
    "import sys, pytest, torch; torch.distributed.init_process_group('gloo'); sys.exit(pytest.main())"
)


def test_on_four_ranks_and_then_on_two_and_one(tmp_path):
    for ranks in (4, 2, 1):
        with socket.create_server(("127.0.0.1", 0)) as free:
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        variables = (
            os.environ
            | meeting
            | {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo", "CHECKPOINTS": str(tmp_path)}
        )
        files = [
            CASES / f"{name}.py" for name in ["parity", "checkpoints", "mistakes"][: 3 if ranks == 2 else 2]
        ]
        command = [
            sys.executable,
            *(["-c", WITH_GROUP] if ranks == 4 else ["-m", "pytest"]),
            "-xq",
            "-p",
            "no:cacheprovider",
            *files,
        ]
        logs = [tmp_path / f"rank-{rank}.log" for rank in range(ranks)]
        processes = []
        try:
            for rank, log in enumerate(logs):
                with log.open("w") as file:
                    processes.append(
                        subprocess.Popen(
                            command, env=variables | {"RANK": str(rank)}, stdout=file, stderr=file
                        )
                    )
            codes = [process.wait(900) for process in processes]
        finally:
            for process in processes:
                process.kill()
        assert codes == [0] * ranks, "\n".join(log.read_text()[-6000:] for log in logs)
