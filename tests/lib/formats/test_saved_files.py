"""A file gives the same result however it was saved or spelled. tests/e2e has kubectl's verdict on jobs."""

import json
import subprocess

import pytest
import yaml
from support.nodes import listing, small_cluster
from support.saving import SAVINGS
from support.training import MODEL, TEXT, job

FOLDER = "mes données"
MODEL_FILE, CONFIG_FILE, JOB_FILE = (
    f"{FOLDER}/{name}" for name in ("config.json", "zéro 2.json", "a b.yaml")
)
LAUNCH_FILE, NODES_FILE, MACHINE_FILE = (f"{FOLDER}/{name}" for name in ("é.yaml", "nœuds", "gpu à.yaml"))
TRAIN = {"model": FOLDER, "data": {"path": f"{FOLDER}/l'été.txt"}, "steps": 2, "optimizer": None}
JOB = job(train=TRAIN, deepspeedConfig={"path": CONFIG_FILE}, outputDir=f"{FOLDER}/résultat final")
CONFIG = {
    "train_batch_size": 12,
    "optimizer": {"type": "AdamW", "params": {"lr": 0.0001}},
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 500_000_000},
}
FILES = {
    JOB_FILE: yaml.safe_dump(JOB, allow_unicode=True),
    MODEL_FILE: json.dumps(MODEL | {"model_type": "llama", "rms_norm_eps": 0.0001}, indent=1),
    CONFIG_FILE: json.dumps(CONFIG, indent=1),
    LAUNCH_FILE: "distributed_type: DEEPSPEED\nnum_machines: 2\nnum_processes: 2\n"
    "deepspeed_config:\n  deepspeed_config_file: zéro 2.json\n",
    MACHINE_FILE: "base: p5.48xlarge\ndevice: '4090'\nmemoryGiB: 24\n",
    NODES_FILE: json.dumps(json.loads(listing(small_cluster())), indent=1),
    TRAIN["data"]["path"]: "été\n" + TEXT,
}
LOOSELY = {
    JOB_FILE: {"apiVersion": "# é\n---\nkind: Secret\n---\napiVersion", "steps: 2": "<<: {steps: 2e0}"},
    MODEL_FILE: {"{": "{ // é", ": 32": ': "32"', ": 256": ": 2.56e2", "0.0001": "1e-4,"},
    CONFIG_FILE: {"0.0001": '"1e-4" # é', "500000000": '"5e8",', '"stage": 2': 'stage: "2"'},
    LAUNCH_FILE: {"distributed": "---\n# é\ndistributed", "ines: 2": "ines: &n '2'", "sses: 2": "sses: *n"},
    MACHINE_FILE: {"24": "'2.4e1' # é"},
    NODES_FILE: {'"items"': '// é "\n"items"', '"8"': "8"},
}


@pytest.fixture(autouse=True)
def plain_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / FOLDER).mkdir()
    save(FILES)


def save(files, saving=str.encode):
    for name, text in files.items():
        with open(name, "wb") as file:
            file.write(saving(text))


def loose_files():
    files = dict(FILES)
    for name, changes in LOOSELY.items():
        for old, new in changes.items():
            assert old in files[name]
            files[name] = files[name].replace(old, new)
    return files


def answer(*command):
    return json.loads(subprocess.check_output([*command, "-o", "json"]))


def explanation():
    return answer("deepscale", "explain", "--model", FOLDER, "--accelerate", LAUNCH_FILE)


def answers():
    return {
        "plan": answer("deepscale", "plan", JOB_FILE, "--hardware", MACHINE_FILE),
        "explain": {key: value for key, value in explanation().items() if key not in ("findings", "starts")},
        "topoeval": answer("topoeval", "llama", "--from", NODES_FILE),
    }


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("files", [FILES, loose_files()], ids=["plain", "loose"])
def test_the_tools_answer_alike(files, saving):
    wanted = answers()
    assert wanted["explain"]["effective"]["zeroStage"] == 2
    save(files, SAVINGS[saving])
    assert answers() == wanted


def test_a_node_list_may_be_yaml_documents():
    wanted = answer("topoeval", "llama", "--from", NODES_FILE)
    save({NODES_FILE: "# é\n" + yaml.safe_dump_all(small_cluster())}, SAVINGS["powershell"])
    assert answer("topoeval", "llama", "--from", NODES_FILE) == wanted


def test_explain_says_which_files_python_would_not_read():
    assert explanation()["starts"]
    save(FILES, SAVINGS["powershell"])
    stops = [finding for finding in explanation()["findings"] if "read no UTF-16" in finding]
    assert len(stops) == 2 and LAUNCH_FILE in stops[0] and CONFIG_FILE in stops[1]


def test_a_job_trains_alike(tmp_path):
    def losses(output):
        subprocess.run(["deepscale", "run", JOB_FILE, "--set", f"spec.outputDir={output}"], check=True)
        return [json.loads(line)["loss"] for line in (tmp_path / output / "metrics.jsonl").open()]

    wanted = losses("plain")
    save(loose_files(), SAVINGS["powershell"])
    assert len(wanted) == 2 and losses(JOB["spec"]["outputDir"]) == wanted


@pytest.mark.parametrize("saving", ["crlf", "powershell"])
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (JOB_FILE, "kind: DeepScaleJob\n---\nspec: {}", ":3: this document has no kind"),
        (JOB_FILE, "kind: DeepScaleJob\n---\nkind: DeepScaleJob", ":3: holds 2 DeepScaleJobs"),
        (MODEL_FILE, '{"hidden_size": 8,\n"hidden_size": 16}', ':2: "hidden_size" is given twice'),
        (CONFIG_FILE, '{"fp16": {},\n"fp16": {}}', ':2: "fp16" is given twice'),
        (LAUNCH_FILE, "a: 1\n---\nb: 2", ":3:1: a second document"),
        (NODES_FILE, '{"kind": "List",\n"items": [}\n}', ":2:"),
    ],
)
def test_ambiguity_is_named_by_file_line_and_cause(capfd, saving, name, text, cause):
    save({name: text}, SAVINGS[saving])
    with pytest.raises(subprocess.CalledProcessError):
        answers()
    assert name + cause in capfd.readouterr().err
