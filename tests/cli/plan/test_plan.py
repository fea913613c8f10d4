"""`deepscale plan` and dlcalc's calculators, as a user calls them."""

import json
import re
import subprocess

import numpy as np
import pytest
import yaml
from cluster.paths import CHECKOUT
from support.training import job, merged

EXAMPLE = str(CHECKOUT / "examples/llama-70b.yaml")
DLCALC = {
    "model": {
        "n_layers": 32,
        "hidden_sz": 4096,
        "inter_sz": 14336,
        "n_q_heads": 32,
        "n_kv_heads": 8,
        "head_dim": 128,
        "vocab_sz": 128256,
        "glu": True,
        "rotary_embeds": True,
        "dropout": False,
        "tie_embeddings": False,
    },
    "parallelism": {"tp": 2, "pp": 4, "dp": 8, "vpp": 1, "sp": True, "zero_level": 1, "n_param_buckets": 4},
    "performance": {"activation_checkpointing_type": "selective"},
    "data": {"gbs": 128, "seqlen": 4096, "microbatch_sz": 1},
    "hardware": {"node_type": "p4de.24xlarge"},
}
MOE = {
    "n_experts": 8,
    "expert_inter_sz": 2048,
    "experts_per_token": 2,
    "capacity_factor": 1.0,
    "moe_frequency": 0.5,
    "expert_tp_degree": 1,
}


def call(*words, given=None, code=0, folder=None):
    done = subprocess.run(words, input=json.dumps(given), cwd=folder, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


def answer(*words, **options):
    return json.loads(call(*words, "-o", "json", **options))


def test_a_plan_adds_up_and_reads_well():
    plan = answer("deepscale", "plan", EXAMPLE)
    assert (plan["parameters"], plan["hardware"], plan["fits"]) == (70553706496, "p5.48xlarge", True)
    assert 2 * plan["memoryBytes"]["total"] == sum(plan["memoryBytes"].values())
    assert plan["stepSeconds"] == pytest.approx(sum(plan["stepSecondsByPart"].values()))
    assert plan["tokensPerSecondPerGpu"] == pytest.approx(512 * 8192 / 256 / plan["stepSeconds"])
    flops = 6 * plan["parameters"] + 12 * 80 * 8192 * 8192
    assert plan["mfu"] == pytest.approx(plan["tokensPerSecondPerGpu"] * flops / 989e12)
    assert plan["pipelineBubble"] == pytest.approx(3 / 67)
    assert plan["daysToFinish"] == pytest.approx(100000 * plan["stepSeconds"] / plan["goodput"] / 86400)
    text = call("deepscale", "plan", EXAMPLE)
    assert re.search(r"activations +[\d.]+ GiB +\d+%  \|#+ +\|", text)
    assert all(words in text for words in ("It fits", "tensor traffic", "Recommended", "days to finish"))


def test_the_copy_in_memory_counts_only_within_the_pods_limit(tmp_path):
    manifest = yaml.safe_load((CHECKOUT / "examples/llama-70b.yaml").read_text())
    plans = []
    for limit in ("1Ti", "64Gi"):
        manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] = limit
        (tmp_path / "job.yaml").write_text(json.dumps(manifest))
        plans.append(answer("deepscale", "plan", tmp_path / "job.yaml"))
    assert [plan["memoryCopy"]["enabled"] for plan in plans] == [True, False]
    assert plans[0]["hostMemoryBytes"] == pytest.approx(5 * plans[1]["hostMemoryBytes"])
    assert (
        plans[0]["checkpoint"]["recommendedEverySteps"] > 2 * plans[1]["checkpoint"]["recommendedEverySteps"]
    )


def test_what_does_not_fit_is_answered_and_its_remedy_fits():
    command = ["deepscale", "plan", EXAMPLE, "--hardware", "p4d.24xlarge"]
    plan = answer(*command)
    assert not plan["fits"]
    split, rest = re.fullmatch(r"This fits: parallelism: (\{.*\}), (.*)", plan["remedy"]).groups()
    settings = [f"--set=spec.train.{each.replace(': ', '=')}" for each in rest.split(", ")]
    assert answer(*command, f"--set=spec.parallelism={split}", *settings)["fits"]


def test_a_search_mends_a_wrong_layout_and_starts_with_what_auto_chooses():
    found = answer("deepscale", "plan", EXAMPLE, "--search", "--set=spec.parallelism.tensor=7")["layouts"]
    chosen = answer("deepscale", "plan", EXAMPLE, "--set=spec.parallelism={auto: true}")
    assert len(found) > 5 and found[0].items() <= chosen.items()


def test_files_that_are_at_hand_are_read(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "gpt2"}')
    (tmp_path / "model/pytorch_model.bin").write_text("not opened")
    (tmp_path / "cpu.yaml").write_text("kind: cpu\nmemoryGiB: 1\ntflops: 0.1\n")
    (tmp_path / "ds.json").write_text('{"zero_optimization": {"stage": 2}, "train_batch_size": 12}')
    np.save(tmp_path / "tokens.npy", np.zeros(16 * 120 + 1, np.uint16))
    train = {"model": "model", "data": {"path": "tokens.npy"}, "steps": None, "epochs": 3}
    given = job(deepspeedConfig={"path": "ds.json"}, train=train)
    plan = answer("deepscale", "plan", "-", "--hardware=cpu.yaml", given=given, folder=tmp_path)
    assert (plan["parameters"], plan["precision"], plan["zeroStage"], plan["fits"]) == (
        124439808,
        "fp32",
        2,
        False,
    )
    assert plan["daysToFinish"] * plan["tokensPerDay"] == pytest.approx(3 * 120 * 16)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--hardware=p9.huge"], "--hardware: p9.huge is no file, and not in the table"),
        (["--hardware=a4x-highgpu-4g"], "spec.slotsPerNode is 8, and a node of a4x-highgpu-4g has 4"),
        (["--engine=torch"], "Use one of deepscale, megatron"),
        (["--node-mtbf-days=0"], "--node-mtbf-days: must be"),
        (["--set=spec.parallelism.tensor=16"], "The nearest that works"),
        (["--set=spec.deepspeedConfig={path: absent.json}"], "cannot be read from here"),
    ],
)
def test_a_wrong_question_is_refused_by_name(flags, complaint):
    assert complaint in call("deepscale", "plan", EXAMPLE, *flags, code=1)


def test_3dtrn_is_plan_for_the_same_job():
    train = {"model": "8B", "data": {"sequenceLength": 4096}, "globalBatchSize": 128, "microBatchSize": 1}
    given = job(
        nodes=8,
        slotsPerNode=8,
        parallelism={"tensor": 2, "pipeline": 4},
        train=train | {"zero": {"stage": 1}},
    )
    plan = answer("deepscale", "plan", "-", "--engine=megatron", "--hardware=p4de.24xlarge", given=given)
    theirs = answer("3dtrn", "-", given=merged(DLCALC, {"parallelism": {"n_param_buckets": None}}))
    assert all(theirs[key] == plan[key] for key in ("parameters", "memoryBytes", "stepSeconds"))


@pytest.mark.parametrize(
    ("patch", "figure", "rises"),
    [
        ({"model": {"glu": False}}, "parameters", False),
        ({"model": {"rotary_embeds": False}}, "parameters", True),
        ({"model": {"dropout": True}}, "activations", True),
        ({"model": {"moe": {"moe_frequency": 1}}}, "parameters", True),
        ({"model": {"moe": {"capacity_factor": 2}}}, "compute", True),
        ({"model": {"moe": {"expert_tp_degree": 2}}}, "gradients", False),
        ({"parallelism": {"vpp": 2}}, "pipelineBubble", False),
        ({"parallelism": {"cp": 2}}, "activations", False),
        ({"parallelism": {"sp": False}}, "activations", True),
        ({"parallelism": {"ep": 8}}, "expert", True),
        ({"parallelism": {"zero_level": 3}}, "gradients", False),
        ({"parallelism": {"n_param_buckets": None, "bucket_size_mb": 25}}, "data", True),
        ({"performance": {"activation_checkpointing_type": "super-selective"}}, "activations", False),
        ({"performance": {"activation_checkpointing_type": "full"}}, "compute", True),
        (
            {"cross_dc": {"n_dcs": 2, "interconnect_bandwidth_gbps": 100, "interconnect_latency_s": 0.01}},
            "data",
            True,
        ),
    ],
)
def test_each_key_of_dlcalc_has_its_effect(patch, figure, rises):
    def of(given):
        plan = answer("3dtrn", "-", given=given)
        return (plan["memoryBytes"] | plan["stepSecondsByPart"] | plan)[figure]

    base = merged(DLCALC, {"model": {"moe": MOE}, "parallelism": {"ep": 1}})
    before, after = of(base), of(merged(base, patch))
    assert after > before if rises else after < before


def test_3dtrn_gives_its_remedy_in_the_keys_of_its_file():
    given = merged(DLCALC, {"data": {"seqlen": 65536}})
    edit = yaml.safe_load(answer("3dtrn", "-", given=given)["remedy"].replace("This fits: ", "{") + "}")
    mended = {name: {key: edit.pop(key, old) for key, old in keys.items()} for name, keys in given.items()}
    assert not edit and answer("3dtrn", "-", given=mended)["fits"]


def test_3dtrn_names_what_is_wrong_or_idle():
    for patch, complaint in [
        ({"model": {"glu": None}}, "model.glu: is required"),
        ({"parallelism": {"vpp": 3}}, "model.n_layers is 32, which 12 does not divide"),
        ({"parallelism": {"pp": 1, "dp": 5}, "data": {"gbs": 5}}, "does not fill nodes of 8"),
        ({"data": {"gbs": 100}}, "data.gbs: "),
        ({"hardware": {"node_type": "p3"}}, "hardware.node_type: p3 is no file"),
    ]:
        assert complaint in call("3dtrn", "-", given=merged(DLCALC, patch), code=1)
    noted = call("3dtrn", "-", given=merged(DLCALC, {"data": {"seqlenn": 1}}))
    assert "data.seqlenn has no effect. Did you mean seqlen?" in noted


def test_the_converters_give_what_dlcalc_gives():
    line = "12.5 samples/sec with sequence length 8192 and 90.00% goodput translates to 7.96B tokens/day\n"
    assert call("sps2tpd", "-t", "12.5", "-s", "8192", "-g", "0.9") == line
    flags = ["-s", "40", "-l", "4096", "-m", "6.7B", "-n", "2x8", "-t", "989"]
    assert "MFU: 41.62%" in call("sps2mfu", *flags)
    assert answer("sps2mfu", *flags)["tokensPerSecond"] == 163840
    assert "warning" in call("sps2mfu", *flags[:-1], "312")
    assert "--goodput" in call("sps2tpd", "-t1", "-s1", "-g90", code=1)
    for index, wrong, name in [
        (1, "nan", "--samples-per-sec"),
        (5, "70", "--model-size"),
        (7, "2x", "--n-acc"),
    ]:
        assert name in call("sps2mfu", *flags[:index], wrong, *flags[index + 1 :], code=1)


@pytest.mark.parametrize("length", [8192, 131072])
def test_405b_gets_a_layout_on_16384_gpus_that_a_job_can_name(length):
    train = {"model": "405B", "data": {"sequenceLength": length}, "globalBatchSize": 2**24 // length}
    manifest = job(nodes=2048, slotsPerNode=8, train=train | {"microBatchSize": None})
    command = ("deepscale", "plan", "-", "--hardware=p5.48xlarge", "-o", "json")
    best = json.loads(subprocess.check_output([*command, "--search"], input=json.dumps(manifest), text=True))[
        "layouts"
    ][0]
    assert best["parallelism"]["context"] > 1 and best["parallelism"]["virtualStages"] > 1
    settings = {key: best[key] for key in ("microBatchSize", "recompute")} | {
        "zero": {"stage": best["zeroStage"]}
    }
    named = merged(manifest, {"spec": {"parallelism": best["parallelism"], "train": settings}})
    plan = json.loads(subprocess.check_output(command, input=json.dumps(named), text=True))
    assert plan["fits"] and plan["mfu"] == best["mfu"] > 0.2
