"""deepscale explain, held against what Accelerate's launcher and DeepSpeed make of the same files."""

import json
import os
import subprocess
from unittest import mock

import pytest
import yaml

LAUNCH = {"distributed_type": "DEEPSPEED", "num_machines": 2, "num_processes": 16}
NAMED = {"deepspeed_config": {"deepspeed_config_file": "d.json"}}
OFFLOADED = {
    "mixed_precision": "bf16",
    "deepspeed_config": {"zero_stage": 2, "offload_optimizer_device": "cpu"},
}
ZERO3 = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 3}}
QUOTED = {"zero_stage": "1", "offload_optimizer_device": "CPU"}
AUTO_STAGE = {"stage": "auto", "offload_optimizer": {"device": "cpu"}}
OLD_OFFLOAD = {"zero_optimization": {"stage": 1, "cpu_offload": True}}

# The Accelerate file, the config, and words that a finding must have.
CASES = {
    "unread": ({}, ZERO3, 'To use it, add "deepspeed_config_file: d.json"'),
    "unread-inline": (OFFLOADED, ZERO3, "remove mixed_precision, offload_optimizer_device, zero_stage"),
    "read": (NAMED, ZERO3 | {"bf16": {"enabled": True}}, "sharded over all GPUs"),
    "auto": (NAMED, ZERO3 | {"bf16": {"enabled": "auto"}, "zero_optimization": AUTO_STAGE}, "fp32 model"),
    "quoted": (NAMED, ZERO3 | {"fp16": {"enabled": "True"}, "zero_optimization": {"stage": "1"}}, "ZeRO-1"),
    "quoted-inline": ({"deepspeed_config": QUOTED}, None, "Host memory"),
    "old-offload": (NAMED, ZERO3 | OLD_OFFLOAD, "Host memory"),
    "foreign-key": (NAMED, ZERO3 | {"mixed_precision": "bf16"}, "mixed_precision is not a DeepSpeed key"),
    "misplaced-key": (NAMED, ZERO3 | {"round_robin_gradients": True}, "Move it into zero_optimization"),
    "misspelt-inline": ({"deepspeed_config": {"zero_stag": 3}}, None, "Did you mean zero_stage?"),
    "misplaced-inline": ({"zero_stage": 3}, None, "Move it under deepspeed_config"),
    "both": (NAMED | {"mixed_precision": "bf16"}, ZERO3, "refuses mixed_precision beside"),
    "bare-no": ({"mixed_precision": False}, None, "Write mixed_precision: 'no'"),
    "hjson": (NAMED, "// why\n" + json.dumps(ZERO3), "only plain JSON"),
    "no-zero": (NAMED, {"train_micro_batch_size_per_gpu": 1}, "needs a ZeRO section"),
    "misspelt-in-section": (NAMED, ZERO3 | {"fp16": {"enable": True}}, "Did you mean fp16.enabled?"),
    "removed": (NAMED, ZERO3 | {"sparse_attention": {}}, "refuses sparse_attention"),
    "two-precisions": (NAMED, ZERO3 | dict.fromkeys(["fp16", "bf16"], {"enabled": True}), "both enabled"),
    "quoted-batch": (NAMED, ZERO3 | {"train_batch_size": "16"}, "no quotes around the number"),
    "batch": (NAMED, ZERO3 | {"train_batch_size": 8}, "on 2 nodes, train_batch_size 8 is not"),
}  # fmt: skip


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(accelerate, config, *flags, model="opt-350m"):
    command = ["deepscale", "explain", "--model", model, *flags]
    for flag, name, values, dump in [
        ("--accelerate", "a.yaml", accelerate, yaml.safe_dump),
        ("--deepspeed", "d.json", config, json.dumps),
    ]:
        if values is not None:
            with open(name, "w") as file:
                file.write(values if isinstance(values, str) else dump(values))
            command += [flag, name]
    return subprocess.run(command, capture_output=True, text=True)


def explain(accelerate, config=None):
    done = run(accelerate, config, "--nodes", "1,2", "--slots-per-node", "8", "-o", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def what_really_takes_effect():
    """Runs accelerate launch up to where it would start processes, then what each of 16 would run."""
    from accelerate.commands import launch
    from accelerate.utils import DeepSpeedPlugin, prepare_deepspeed_cmd_env
    from deepspeed.runtime.config import DeepSpeedConfig

    with mock.patch("sys.argv", ["launch", "--config_file=a.yaml", "train.py"]):
        arguments = launch.launch_command_parser().parse_args()
    with mock.patch.object(launch, "deepspeed_launcher"):
        launch.launch_command(arguments)
    with mock.patch("accelerate.utils.launch.is_port_in_use", return_value=False):
        environment = prepare_deepspeed_cmd_env(arguments)[1]
    with mock.patch.dict(os.environ, environment):
        plugin = DeepSpeedPlugin()
    plugin.set_mixed_precision(environment["ACCELERATE_MIXED_PRECISION"])
    program = {"train_batch_size": 16, "train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 1}
    plugin.deepspeed_config_process(must_match=False, gradient_clipping=1.0, **program)
    with mock.patch.multiple("deepspeed.comm", get_rank=lambda: 0, get_world_size=lambda: 16):
        config = DeepSpeedConfig(plugin.deepspeed_config)
    half = "bf16" if config.bfloat16_config.enabled else "fp16" if config.float16_config.enabled else None
    return {
        "zeroStage": config.zero_optimization_stage,
        "precision": half or "fp32",
        "offloadOptimizer": getattr(config.zero_config.offload_optimizer, "device", "none") != "none",
    }


@pytest.mark.parametrize(("accelerate", "config", "words"), CASES.values(), ids=CASES)
def test_the_answer_is_what_accelerate_and_deepspeed_do(accelerate, config, words):
    answer = explain(LAUNCH | accelerate, config)
    assert any(words in finding for finding in answer["findings"]), answer["findings"]
    if answer["starts"]:
        assert answer["effective"].items() >= what_really_takes_effect().items()
    else:
        from deepspeed.runtime.config import DeepSpeedConfigError

        with pytest.raises((ValueError, TypeError, AssertionError, AttributeError, DeepSpeedConfigError)):
            what_really_takes_effect()


def test_every_key_of_deepspeeds_typed_sections_is_known():
    from deepspeed.runtime import precision_config
    from deepspeed.runtime.tensor_parallel.config import TPTrainingConfig
    from deepspeed.runtime.zero import config as zero

    def keys(section):
        return {
            key: None for name, field in section.model_fields.items() for key in (name, field.alias or name)
        }

    offloads = {
        "offload_optimizer": keys(zero.DeepSpeedZeroOffloadOptimizerConfig),
        "offload_param": keys(zero.DeepSpeedZeroOffloadParamConfig),
    }
    config = {
        "train_batch_size": "auto",
        "zero_optimization": keys(zero.DeepSpeedZeroConfig) | offloads,
        "fp16": keys(precision_config.DeepSpeedFP16Config),
        "bf16": keys(precision_config.DeepSpeedBF16Config),
        "tensor_parallel": keys(TPTrainingConfig),
    }
    assert [finding for finding in explain(None, config)["findings"] if "d.json" in finding] == []


def fsdp(**settings):
    return {"distributed_type": "FSDP", "fsdp_config": settings}


SIZES = {f"parallelism_config_{name}_size": 4 for name in ("dp_shard", "dp_replicate")}


@pytest.mark.parametrize(
    ("accelerate", "on_one", "on_two"),
    [
        (OFFLOADED, 2, 2),
        ({}, 4 + 16 / 8, 4 + 16 / 16),
        ({"deepspeed_config": {"zero_stage": 3}}, 20 / 8, 20 / 16),
        ({"distributed_type": "MULTI_GPU", "mixed_precision": "bf16"}, 16, 16),
        (fsdp(), 16 / 8, 16 / 16),
        (fsdp(fsdp_sharding_strategy="HYBRID_SHARD"), 16 / 8, 16 / 8),
        (fsdp(fsdp_version=2) | {"parallelism_config": SIZES}, 16 / 4, 16 / 4),
    ],
)
def test_model_states_take_so_many_bytes_a_parameter(accelerate, on_one, on_two):
    answer = explain(LAUNCH | accelerate)
    one, two = answer["memory"]
    shares = [row["modelStateBytes"] / answer["parameters"] for row in (one, two)]
    assert shares == pytest.approx([on_one, on_two], rel=0.01)
    assert one["activationBytes"] == two["activationBytes"] > 0
    assert two["hostMemoryBytes"] == pytest.approx(one["hostMemoryBytes"] / 2, rel=0.01)
    assert (one["hostMemoryBytes"] > 0) == (accelerate is OFFLOADED)


def test_a_person_sees_what_is_and_what_was_meant():
    printed = run(LAUNCH, ZERO3).stdout
    assert "In effect: ZeRO-2 in fp32, without offload" in printed
    assert "If d.json were read: ZeRO-3 in fp32" in printed


@pytest.mark.parametrize("family", ["mistral", "phi3", "qwen2", "qwen3", "qwen3_moe"])
def test_llamas_relatives_have_the_size_that_transformers_gives_them(family):
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(family, num_hidden_layers=2, num_key_value_heads=8)
    config.save_pretrained("model")
    with torch.device("meta"):
        parameters = transformers.AutoModel.from_config(config).num_parameters()
    answer = json.loads(run(LAUNCH, None, "-o", "json", model="model").stdout)
    head = config.vocab_size * config.hidden_size
    assert answer["parameters"] == pytest.approx(parameters + head, abs=0)


def test_a_model_is_a_config_or_a_preset(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert run(LAUNCH, None, model="config.json").stdout == run(LAUNCH, None, model="gpt2").stdout != ""
    assert "--model: there is no org/name" in run(LAUNCH, None, model="org/name").stderr


def test_a_named_config_is_found_or_asked_for():
    assert "Give it with --deepspeed" in run(LAUNCH | NAMED, None).stderr
    explain(None, ZERO3)
    assert explain(LAUNCH | NAMED)["effective"]["zeroStage"] == 3


@pytest.mark.parametrize(
    ("accelerate", "config", "words"),
    [
        (None, None, "needs --accelerate, --deepspeed or both"),
        ("- a list", None, "a.yaml: has no distributed_type"),
        ({"distributed_type": "MEGATRON_LM"}, None, "a.yaml: distributed_type: MEGATRON_LM is not modelled"),
        (LAUNCH | {"deepspeed_config": {"zero_stage": 4}}, None, "a.yaml: deepspeed_config.zero_stage"),
        (None, yaml.safe_dump(LAUNCH), "d.json: is a file of Accelerate"),
        (None, "{\n  a: [1\n}", "d.json:2:"),
        (None, {"zero_optimization": {"stage": "two"}}, "d.json: zero_optimization.stage"),
        (None, {"tensor_parallel": {"autotp_size": 3}}, "tensor groups of 3 do not divide 8 GPUs"),
    ],
)
def test_what_cannot_be_explained_says_why(accelerate, config, words):
    done = run(accelerate, config)
    assert done.returncode == 1 and words in done.stderr
