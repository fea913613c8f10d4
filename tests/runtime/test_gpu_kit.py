"""The GPU kit builds from its own files and passes on a CPU, and it notices the faults that it looks for."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.paths import CHECKOUT
from gpu_kit.build import Programs
from gpu_kit.check import Checks
from gpu_kit.processes import Fault, Layout
from lint.cuda import faults_of, kernels_in

KIT = CHECKOUT / "build/gpu-kit"
TRAINER = CHECKOUT / "build/bin/deepscale-trainer"


def dev_gpu(*arguments, code=0):
    done = subprocess.run([CHECKOUT / "dev", "gpu", *arguments], capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_kit_is_small_and_brings_what_a_machine_without_a_network_lacks():
    dev_gpu("kit")
    files = list(KIT.rglob("*"))
    assert not any(path.is_symlink() for path in files)
    assert sum(path.stat().st_size for path in files) < 40 * 2**20
    for name in (
        "include/cudnn_frontend.h",
        "include/nlohmann/json.hpp",
        "include/xxhash.h",
        "python/liger_kernel",
    ):
        assert KIT / "third-party" / name in files


def test_every_check_passes_on_a_cpu():
    assert dev_gpu("check", "--cpu").endswith("\n43 passed, 0 failed, 0 skipped\n")


def test_the_benchmark_measures_the_trainer_beside_its_peers():
    printed = dev_gpu("bench", "--cpu", "--case", "gpt2", "--case", "experts", "--minutes", "60")
    assert re.findall(r"(?m)^  (\w+) +[\d,]+ .* s$", printed) == ["deepscale", "compiled", "eager"] * 2
    assert len(re.findall(r"(?m)^ +[\d.]+% +\d+  aten::mm$", printed)) == 2


def test_without_a_gpu_it_does_not_pass_on_the_cpu():
    assert "finds no GPU" in dev_gpu("check", code=1)


def checks_with(folder, code):
    """Checks whose trainer and probe first run this Python, with `train` and `output` at hand."""
    faulty = folder / "faulty"
    faulty.write_text(
        f"""#!{sys.executable}
import json, os, shutil, sys
train, output = json.loads(os.getenv("DEEPSCALE_TRAIN") or sys.argv[2]), os.getenv("DEEPSCALE_OUTPUT_DIR")
{code}
os.execve("{TRAINER}", ["trainer"], os.environ | {{"DEEPSCALE_TRAIN": json.dumps(train)}})
"""
    )
    faulty.chmod(0o755)
    return Checks(Programs(faulty, faulty, faulty), folder, on_cpu=True)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("train['optimizer']['eps'] = 1e-3 / (1 + ('whole' in output))", "in one run and"),
        ("print('warning: the fused norm fails its check', flush=True)", "fails its check"),
        ("shutil.rmtree(output + '/checkpoints', ignore_errors=True)", "from the first step"),
    ],
    ids=["other bits", "a fallback", "no resume"],
)
def test_a_trainer_that_does_not_repeat_itself_does_not_pass(tmp_path, code, message):
    with pytest.raises(Fault, match=message):
        checks_with(tmp_path, code).repeats("llama", Layout())


def test_updates_that_are_half_too_large_do_not_pass_in_any_precision(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        verdicts = dict(checks_with(tmp_path, "train['optimizer']['lr'] *= 1.5").layouts("opt", pool))
    assert len(verdicts) == 3
    for verdict in verdicts.values():
        with pytest.raises(Fault, match="in transformers|is off by"):
            verdict()


def test_a_wait_in_each_micro_batch_does_not_pass(tmp_path):
    code = "print(json.dumps({'waits': train['globalBatchSize']})); sys.exit()"
    with pytest.raises(Fault, match="2 waits with one micro-batch, and 6 with three"):
        checks_with(tmp_path, code).waits("gpt2")


@pytest.mark.parametrize(
    ("code", "faults"),
    [
        (["LDG.E.128 R4, [R2]", "@!P0 LDG.E.U16 R4, [R2]", "REDUX R0, R1"], []),
        (["LDG.E.U16 R4, [R2]", "STG.E.128 [R2], R4"], ["has no loads of 16 bytes"]),
        (["LDG.E.128 R4, [R2]", "@P1 STL.64 [R1], R4"], ["spills to local memory"]),
        (["LDG.E.128 R4, [R2]", "REDG.E.ADD.F32 [R2], R4"], ["uses atomics"]),
    ],
)
def test_the_reader_of_machine_code_names_each_fault(code, faults):
    listing = "Function : void run_row<deepscale::kernels::Drop<float> >(Drop<float>)\n"
    kernels = kernels_in(listing + "".join(f"  /*0010*/   {line} ;  /* 0x0 */\n" for line in code))
    assert {name: faults_of(each) for name, each in kernels.items()} == {"Drop<float>": faults}
