"""What the bridge does with a server's answers, which a stand-in for the client gives."""

import json
import os
import subprocess
import sys

from cluster.paths import CHECKOUT

BRIDGE = CHECKOUT / "trainer-image/wandb/bridge.py"
CLIENT = """
import json, threading, types
Settings, Error = dict, OSError
def init(id, resume, **rest):
    assert resume == "allow"
    if id == "silent":
        threading.Event().wait()
    log = lambda numbers, step: print(json.dumps([step, numbers]))
    return types.SimpleNamespace(dir="files", step=3, offline=False, log=log, finish=lambda: None)
"""


def printed_by_bridge(folder, run_id, metrics):
    (folder / "wandb.py").write_text(CLIENT)
    (folder / "metrics.jsonl").write_bytes(metrics)
    source = BRIDGE.read_text().replace(
        "AT_THE_END = 10", "AT_THE_END = 0" if run_id == "silent" else "AT_THE_END = 99"
    )
    environment = os.environ | {"PYTHONPATH": str(folder), "WANDB_MODE": "", "WANDB_RUN_ID": run_id}
    command = [sys.executable, "-S", "-c", source, folder]  # -S leaves the real client out of reach
    return subprocess.check_output(command, env=environment, stdin=subprocess.DEVNULL, text=True, timeout=120)


def test_a_resumed_run_gets_the_steps_that_it_lacks(tmp_path):
    lines = [b'{"step": %d, "loss": %d}' % (step, n) for n, step in enumerate([1, 2, 3, 4, 3, 5])]
    lines += [b"[1]", b'{"step": true}', b'{"step": 6.5}', b'{"step": NaN}', b"\xff", b"[" * (2 << 20)]
    lines += [b'{"step": 7.0, "_step": 1, "done": true, "lr": 2}\r', b'{"step": 8, "loss": 1}']
    sent = map(json.loads, printed_by_bridge(tmp_path, "resumed", b"\n".join(lines)).splitlines())
    assert list(sent) == [[3, {"loss": 2}], [4, {"loss": 3}], [5, {"loss": 5}], [7, {"lr": 2}]]


def test_a_silent_server_does_not_hold_up_the_end(tmp_path):
    assert "the server does not answer" in printed_by_bridge(tmp_path, "silent", b'{"step": 1}\n')
