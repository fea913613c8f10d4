"""Past the limits of docs/files.md an input is refused briefly, under a cap on memory and CPU time."""

import json
import os
import re
import resource
import struct
import subprocess

import pytest
from support.training import job

MIB = 1 << 20
MOST_MEMORY = 1024 * MIB
MOST_CPU_SECONDS = 20

RUN = ("deepscale run f", "f")
MODEL = ("deepscale explain --deepspeed d.json --model f", "f")
DEEPSPEED = ("deepscale explain --model 125M --deepspeed f", "f")
ACCELERATE = ("deepscale explain --model 125M --accelerate f", "f")
HARDWARE = ("deepscale plan job.json --hardware f", "f")
NODES = ("topoviz --from f", "f")
CHECKPOINT = ("ckpt-summarize f", "f")
MANIFEST = ("ckpt-summarize .", "manifest.json")
NPY = ("deepscale run job.json --set spec.train.data.path=f.npy", "f.npy")
INDEX = ("deepscale run job.json --set spec.train.model=.", "model.safetensors.index.json")


def aliases():
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def with_placeholders(command, **spec):
    template = {"spec": {"containers": [{"command": command}]}}
    inputs = {"a": {"type": "string", "value": "x" * 50_000}}
    return json.dumps(job(train=None, template=template, inputs=inputs, **spec))


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def manifest(fields):
    checked = b'",' + fields
    checksum = re.search(rb"[0-9a-f]{16}", subprocess.check_output(["xxhsum", "-H3"], input=checked))[0]
    return b'{"xxh3":"' + checksum + checked


def zip64_end(entries):
    wide = b"PK\6\6" + struct.pack("<Q12xQQQQ", 44, entries, entries, 0, 0)
    return b"PK\3\4" + wide + b"PK\6\7" + struct.pack("<IQI", 0, 4, 1) + b"PK\5\6" + bytes(18)


def repeated_list():
    text = b"\x8c\xc8" + b"x" * 200
    return b"\x80\2(" + text * 16 + b"lq\0](" + b"h\0" * 900_000 + b"e."


# The command and its file, what makes the file's start, the size of the whole, and the cause.
CASES = {
    "large job": (RUN, str, 17 * MIB, "f: is larger than 16 MiB"),
    "endless job": (("deepscale run /dev/zero", "f"), str, 0, "is larger than 16 MiB"),
    "brackets in a job": (RUN, lambda: "a: " + "[" * 15 * MIB, 0, "runs on for more than 2 MiB"),
    "brackets in a JSON job": (RUN, lambda: '{"a":' + "[" * 15 * MIB, 0, "runs on for more than 2 MiB"),
    "deep job": (RUN, lambda: "- " * 300, 0, "f:1:401: lists and mappings nest more than 200 deep"),
    "aliases": (RUN, aliases, 0, "aliases expand to more than 32 MiB"),
    "long key": (RUN, lambda: json.dumps(job(**{"k" * 15 * MIB: 1})), 0, "unknown field"),
    "deep setting": ((f"deepscale run job.json --set {'a.' * 50_000}a=1", "f"), str, 0, "over 64 parts"),
    "long argument": (RUN, lambda: with_placeholders(["{inputs.a}" * 90_000]), 0, "larger than 2 MiB"),
    "many arguments": (RUN, lambda: with_placeholders(["{inputs.a}"] * 90_000), 0, "larger than 2 MiB"),
    "filled config": (
        RUN,
        lambda: with_placeholders(["true"], deepspeedConfig={"inline": {"a": ["{inputs.a}"] * 3000}}),
        0,
        "larger than 2 MiB",
    ),
    "large model": (MODEL, str, 5 * MIB, "f: is larger than 4 MiB"),
    "deep model": (MODEL, lambda: '{"a":' * 100_000, 0, "f:1: is nested more than 64 deep"),
    "texts on one line": (MODEL, lambda: "{a: [" + "'''a'''," * 500_000, 0, "never closed"),
    "large index": (INDEX, str, 129 * MIB, "is larger than 128 MiB"),
    "deep index": (INDEX, lambda: "[" * 30 * MIB, 0, "nested more than 64 deep"),
    "wide index": (INDEX, lambda: "[" + "{}," * 20 * MIB, 0, "holds more than 2000000 values"),
    "large config": (DEEPSPEED, str, 2 * MIB, "f: is larger than 1 MiB"),
    "deep config": (DEEPSPEED, lambda: "a: " + "[" * 100_000, 0, "f:1: is nested more than 64 deep"),
    "large launch": (ACCELERATE, str, 2 * MIB, "f: is larger than 1 MiB"),
    "aliases in a launch": (ACCELERATE, aliases, 0, "aliases expand"),
    "large hardware": (HARDWARE, str, 2 * MIB, "f: is larger than 1 MiB"),
    "large node list": (NODES, str, 1025 * MIB, "f: is larger than 1024 MiB"),
    "deep node list": (NODES, lambda: "[" * 30 * MIB, 0, "f:1: is nested more than 200 deep"),
    "wide node list": (NODES, lambda: "[" + "{}," * 16 * MIB, 0, "holds more than 30000000 values"),
    "large npy header": (NPY, lambda: b"\x93NUMPY\2\0\0\0\0\1", 17 * MIB, "more than 64 KiB"),
    "large header": (CHECKPOINT, lambda: struct.pack("<Q", 100 * MIB) + b"{", 101 * MIB, "more than 100 MB"),
    "wide header": (CHECKPOINT, lambda: safetensors(b'{"a":[' + b"{}," * 20 * MIB), 0, "4000000 values"),
    "deep header": (CHECKPOINT, lambda: safetensors(b'{"a":' * MIB), 0, "nested more than 64 deep"),
    "deep manifest": (MANIFEST, lambda: manifest(b'"a":' + b"[" * MIB), 0, "nested more than 64 deep"),
    "large manifest": (MANIFEST, str, 1025 * MIB, "is larger than 1024 MiB"),
    "wide zip": (CHECKPOINT, lambda: zip64_end(2_000_001), 0, "over 2 million zip entries"),
    "wide pickle": (CHECKPOINT, lambda: b"\x80\2" + b"N" * 20 * MIB, 0, "more than 3 million"),
    "repeating pickle": (CHECKPOINT, repeated_list, 0, "300 MB of them"),
}


def cap():
    # Not of the address space, which LibTorch's libraries fill.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))


@pytest.mark.parametrize("case", CASES)
def test_an_input_past_its_limit_is_refused_cheaply(workspace, case):
    (command, name), make, size, cause = CASES[case]
    folder = workspace.folder
    (folder / "job.json").write_text(json.dumps(job()))
    (folder / "config.json").write_text(json.dumps(job()["spec"]["train"]["model"] | {"model_type": "llama"}))
    (folder / "d.json").write_text("{}")
    content = make()
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if size:
        os.truncate(folder / name, size)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        command.split(), cwd=folder, env=environment, preexec_fn=cap, capture_output=True, text=True
    )
    (folder / name).unlink()
    assert done.returncode == 1 and cause in done.stderr and len(done.stderr) < 2000, done.stderr[:2000]
