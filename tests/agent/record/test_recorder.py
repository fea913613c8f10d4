"""What `deepscale run` leaves for people: logs, and curves as TensorBoard and W&B read them."""

import json
import math
import os
import re
import signal
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from cluster import wait_until
from support.tensorboard import scalars
from support.training import finish, job, start_job

KEY = "0123456789abcdef" * 2 + "deadbeef"
PROGRAM = Path(__file__).with_name("program.py")
# A network of nothing but loopback, so that no client can reach out whatever its settings.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", sys.executable, "-c"),
    "import fcntl, os, socket, struct, sys\n"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))  # SIOCSIFFLAGS, IFF_UP\n"
    "os.execvp(sys.argv[1], sys.argv[1:])",
]


def start(folder, *command, nodes=1, **variables):
    container = {"name": "main", "image": "unused", "command": list(map(str, command))}
    manifest = job(nodes=nodes, train=None, template={"spec": {"containers": [container]}})
    (folder / "home").mkdir(exist_ok=True)
    variables = {"HOME": str(folder / "home"), "TMPDIR": str(folder / "home")} | variables
    return start_job(folder, manifest, variables=variables, prefix=ISOLATED)


def run(folder, *command, **options):
    with start(folder, *command, **options) as process:
        return finish(process, 0)


def wandb_history(path):
    """The rows of an offline run, which is a LevelDB log of the client's protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + 7 : at + 7 + length]
        at += 7 + length
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):  # whole, or the last piece
            record, pending = Record.FromString(pending), b""
            if record.HasField("history"):
                row = {
                    item.key or item.nested_key[0]: json.loads(item.value_json)
                    for item in record.history.item
                }
                yield row | {"_step": record.history.step.num}


@pytest.fixture(scope="module")
def twice(can_host, tmp_path_factory):
    """A job that recovers once and ends at step 25, and is then run again up to step 40."""
    folder = tmp_path_factory.mktemp("r")  # short, for W&B's socket
    output = folder / "runs/job"
    printed = run(folder, sys.executable, PROGRAM, 25, nodes=2, WANDB_API_KEY=KEY + "\n")
    first = SimpleNamespace(scalars=scalars(output), logs=next(output.glob("logs/*")))
    first.wandb = [path.name for path in output.glob("wandb/offline-run-*/*.wandb")]
    printed += run(folder, sys.executable, PROGRAM, 40, WANDB_API_KEY=KEY)
    return SimpleNamespace(folder=folder, output=output, printed=printed, first=first)


def test_output_is_kept_by_run_attempt_and_node(twice):
    def lines(name):
        text = (twice.first.logs / name).read_text()
        return re.findall(r"^\d{4}-\d\d-\d\dT[\d:.]+Z (\d+ .*)$", text, re.MULTILINE)

    assert lines("attempt-1/node-0.0.log") == ["0 rank 0 has the key ***", "0 gives up with ***"]
    assert lines("attempt-1/node-1.0.log") == lines("attempt-2/node-1.0.log") == ["1 rank 1 has the key ***"]
    assert len(list(twice.output.glob("logs/*/attempt-1"))) == 2


def test_tensorboard_shows_each_step_once_as_it_was_last_made(twice):
    recovered = [(step, (100 if step <= 10 else 200) + step) for step in range(1, 26)]
    assert twice.first.scalars["loss"] == recovered
    shown = scalars(twice.output)
    assert shown.keys() == {"loss", "epoch", "validationLoss"}
    assert shown["loss"] == recovered + [(step, 100 + step) for step in range(26, 41)]
    assert shown["epoch"] == [(step, step / 8) for step in range(1, 40)] + [(40, 99)]
    assert [step for step, value in shown["validationLoss"] if math.isnan(value)] == list(range(5, 41, 5))


def test_tensorboards_server_reads_the_same(twice):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    events = EventAccumulator(str(twice.output / "tensorboard")).Reload().Tensors("loss")
    assert [(each.step, each.wall_time) for each in events] == [(step, 2e9 + step) for step in range(1, 41)]


def test_wandb_gets_one_run_with_each_step_once(twice):
    [path] = twice.output.glob("wandb/offline-run-*/*.wandb")
    assert twice.first.wandb == [path.name]  # which has the run's id
    rows = list(wandb_history(path))
    assert [(row["_step"], row["loss"], row["_timestamp"]) for row in rows] == [
        (step, 100 + step, 2e9 + step) for step in range(1, 41)
    ]
    assert [row["_step"] for row in rows if "validationLoss" in row] == list(range(5, 41, 5))


def test_the_key_is_in_no_output_status_or_file(twice):
    assert "RankFailed" in twice.printed and "gives up with ***" in twice.printed
    assert KEY not in twice.printed
    files = [path for path in twice.folder.rglob("*") if path.is_file()]
    assert any(path.name == "debug-internal.log" for path in files)
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


ONE_STEP = """echo '{"step": 1, "loss": 2}' >> $DEEPSCALE_OUTPUT_DIR/metrics.jsonl"""


@pytest.mark.parametrize("python", ["no-such-python", "./bare-python"])
def test_a_missing_wandb_is_named_and_fails_nothing(can_host, tmp_path, python):
    (tmp_path / "bare-python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "bare-python").chmod(0o755)
    (tmp_path / "wandb").mkdir()  # which is no package
    printed = run(tmp_path, "sh", "-c", ONE_STEP, WANDB_API_KEY=KEY, DEEPSCALE_WANDB_PYTHON=python)
    assert printed.count(f"because {python} has no wandb or cannot be started. Run `pip install wandb`") == 1


def test_training_goes_on_while_the_bridge_hangs_or_dies(can_host, tmp_path):
    (tmp_path / "stuck").write_text("#!/bin/sh\necho $$ > pid.new; mv pid.new pid; exec sleep 999\n")
    (tmp_path / "stuck").chmod(0o755)
    script = f"{ONE_STEP}; until [ -e pid ]; do sleep 0.01; done; seq 100000; touch trained"
    with start(tmp_path, "sh", "-c", script, WANDB_API_KEY=KEY, DEEPSCALE_WANDB_PYTHON="./stuck") as process:
        for line in process.stderr:
            if line.endswith(" 100000\n"):
                break
        wait_until((tmp_path / "trained").exists, "the program to end")
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        assert "the bridge ended with code 137" in finish(process, 0)


@pytest.mark.parametrize("variables", [{}, {"WANDB_API_KEY": KEY, "DEEPSCALE_WANDB": "off"}])
def test_the_bridge_starts_only_if_it_is_wanted(can_host, tmp_path, variables):
    assert "W&B" not in run(tmp_path, "sh", "-c", ONE_STEP, DEEPSCALE_WANDB_PYTHON="missing", **variables)
    assert scalars(tmp_path / "runs/job") == {"loss": [(1, 2)]}


def test_what_the_program_has_sent_itself_makes_no_second_run(can_host, tmp_path):
    script = ONE_STEP.replace("}", ', "sentToWandb": true}')
    assert "W&B" not in run(tmp_path, "sh", "-c", script, WANDB_API_KEY=KEY)
    assert not (tmp_path / "runs/job/wandb").exists()
    assert scalars(tmp_path / "runs/job") == {"loss": [(1, 2)]}


def test_a_volume_that_hangs_or_refuses_fails_nothing(can_host, tmp_path):
    output = tmp_path / "runs/job"
    (output / ".deepscale").mkdir(parents=True)
    os.mkfifo(output / ".deepscale/curves")  # whoever reads it waits for good
    (output / "logs").touch()
    printed = run(tmp_path, "sh", "-c", f"echo hello; {ONE_STEP}")
    assert "hello" in printed and printed.count("cannot keep the ranks' output in") == 1
    assert not (output / "tensorboard").exists()


def test_the_built_in_trainers_curves(workspace):
    workspace.run()
    shown = scalars(workspace.output())
    assert shown.keys() == {"loss", "gradNorm", "lr", "tokensPerSecond", "peakBytes"}
    assert shown["loss"] == [(line["step"], pytest.approx(line["loss"])) for line in workspace.metrics()]
