"""Users' programs on the cluster, in an image that has nothing of DeepScale."""

import json
import os
import shutil

import pytest
import yaml
from cluster import BASE_IMAGE, wait_until
from cluster.paths import CHECKOUT
from support.programs import AWKWARD, LAUNCHERS, OPEN_MPI, SCRIPTS, notes, program
from support.training import ENDLESS

IMAGE = {"image": BASE_IMAGE, "imagePullPolicy": "Never"}
SLOW = 600  # seconds, for a dozen Pythons that start at once
LEVEL = "pod-security.kubernetes.io/enforce"


@pytest.fixture
def with_python(cluster, volume):
    """Makes the spec of a job whose pods have the tests' environment, at its own path."""
    shutil.copytree(SCRIPTS, volume.folder, dirs_exist_ok=True)
    cluster.kubectl("label", "namespace", "default", f"{LEVEL}=privileged", "--overwrite")

    def spec(command, launcher, **fields):
        container = IMAGE | {"volumeMounts": [{"name": "python", "mountPath": os.environ["CONDA_PREFIX"]}]}
        pod = {"volumes": [{"name": "python", "hostPath": {"path": "/environment"}}]}
        env = {"HOME": "/dev/shm", "TMPDIR": "/dev/shm", "USER": "user"}
        return program("", command, launcher, env, container, pod, nodes=2, **fields)["spec"] | {
            "train": None
        }

    yield spec
    cluster.kubectl("label", "namespace", "default", f"{LEVEL}=restricted", "--overwrite")
    cluster.kubectl("uncordon", *(f"node-{number}" for number in range(4)))


def counting(launcher):
    library = "mpi4py" if launcher in OPEN_MPI else "accelerate" if launcher == "accelerate" else "torch"
    return {
        "command": [
            "python",
            "count.py",
            "--library",
            library,
            "--output",
            "{outputDir}",
            "--text",
            "{inputs.text}",
        ],
        "launcher": launcher,
        "slotsPerNode": 2 if launcher in OPEN_MPI else 1,
        "inputs": {"text": {"type": "string", "value": AWKWARD + "$(HOME)"}},
        "resumeFrom": {"glob": "step-*", "completeWhen": "state.json", "args": ["--resume", "{checkpoint}"]},
    }


TRAINER = {
    "command": [
        "python",
        "trainer.py",
        "--output_dir={outputDir}",
        "--use_cpu",
        "--max_steps=6",
        "--save_steps=2",
        "--logging_steps=1",
        "--disable_tqdm=true",
    ],
    "launcher": "torch",
    "resumeFrom": {
        "glob": "checkpoint-*",
        "completeWhen": "trainer_state.json",
        "args": ["--resume_from_checkpoint", "{checkpoint}"],
    },
}


def await_while_healthy(job, attempt, condition, what):
    def holds():
        status = job.status()
        if status.get("phase") == "Failed" or status.get("attempt", 0) > attempt:
            pytest.fail(
                "\n".join(
                    [job.describe(), *(job.kubectl("logs", pod, "--tail=60") for pod in job.pod_names())]
                )
            )
        return condition()

    wait_until(holds, f"{what} of {job.name}", SLOW)


def await_all_reduce(job, output, attempt):
    """Returns the step from which the ranks went on."""
    slots = counting(job.name)["slotsPerNode"]
    ranks = 2 * slots
    await_while_healthy(job, attempt, lambda: len(notes(output, f"attempt{attempt}")) == ranks, "the ranks")
    job.await_status(phase="Running", attempt=attempt, restarts=0)
    pods = {pod["status"]["podIP"]: pod["metadata"]["name"] for pod in job.pods()}
    hosts = [pods[line.split()[0]] for line in job.shell(0, "cat /etc/deepscale/hostfile").splitlines()]
    seen = notes(output, f"attempt{attempt}")
    same = {"sum": sum(range(ranks + 1)), "text": AWKWARD + "$(HOME)", "step": seen[0]["step"]}
    assert seen == [{"rank": rank, "host": hosts[rank // slots]} | same for rank in range(ranks)]
    return same["step"]


def await_saves(output, count):
    wait_until(lambda: len(notes(output, "saved")) == count, f"{count} ranks of {output.name} to save")


def test_under_each_launcher_a_job_loses_a_node_resumes_and_saves_on_a_drain(
    cluster, volume, with_python, apply, request
):
    # Python starts slowly, so the jobs share two nodes and one loss.
    cluster.kubectl("cordon", "node-2", "node-3")
    recovery = {"nodeTimeout": "10s"}
    jobs = [apply(name, **with_python(**counting(name), recovery=recovery)) for name in LAUNCHERS]
    outputs = [volume.output(name) for name in LAUNCHERS]
    request.addfinalizer(lambda: [(output / "finish").touch() for output in outputs if output.exists()])
    # Writing to a pipe that nobody reads holds the Trainer in the middle of its second save.
    torn = volume.output("trainer") / "checkpoint-4"
    torn.mkdir(parents=True)
    os.mkfifo(torn / "optimizer.pt")
    trainer = apply("trainer", **with_python(**TRAINER, recovery=recovery))

    for job in jobs:
        output = volume.output(job.name)
        assert await_all_reduce(job, output, 1) == 0
        await_while_healthy(job, 1, (output / "step-4/state.json").exists, "a checkpoint")
    await_while_healthy(trainer, 1, (torn / "model.safetensors").exists, "the second save")

    lost = trainer.pods()[0]["spec"]["nodeName"]
    cluster.kill(lost)
    try:
        (torn / "optimizer.pt").unlink()
        assert not (torn / "trainer_state.json").exists()
        cluster.kubectl("uncordon", "node-2")
        for job in jobs:
            assert await_all_reduce(job, volume.output(job.name), 2) >= 4
            assert [(each["cause"], each["node"]) for each in job.status()["recoveries"]] == [
                ("NodeLost", lost)
            ]
        await_while_healthy(trainer, 2, lambda: trainer.status()["phase"] == "Succeeded", "the end")
        assert "resuming from /workspace/runs/trainer/checkpoint-2" in cluster.kubectl(
            "logs", trainer.pod_names()[0]
        )
        state = json.loads((volume.output("trainer") / "checkpoint-6/trainer_state.json").read_text())
        assert [line["step"] for line in state["log_history"]] == [1, 2, 3, 4, 5, 6]
        progress = trainer.status()["progress"]
        assert progress["step"] == 6
        assert float(progress["loss"]) == pytest.approx(state["log_history"][-1]["loss"], abs=1e-3)
        assert cluster.kubectl("logs", trainer.pod_names()[0]).count("'grad_norm'") == 4  # steps 3 to 6

        # With no node to go to, no third attempt starts.
        cluster.kubectl("cordon", lost, "node-2", "node-0", "node-1")
        drained = {job.name: job.pod_names()[1] for job in jobs}
        cluster.kubectl("delete", "pod", *drained.values(), "--wait=false")
        # Open MPI needs its daemon on the drained node for as long as any rank runs.
        gone = [pod for name, pod in drained.items() if name not in OPEN_MPI]
        cluster.kubectl("wait", "--for=delete", "pod", *gone, "--timeout=120s")
        for job in jobs:
            output = volume.output(job.name)
            ranks = 2 * counting(job.name)["slotsPerNode"]
            await_saves(output, ranks - 1)
            (output / "finish").touch()
            await_saves(output, ranks)
            assert job.await_status(phase="Recovering", restarts=0)["recoveries"][-1]["cause"] == "Evicted"
    finally:
        cluster.revive(lost)


def test_code_a_config_map_and_mistakes_under_the_restricted_standard(cluster, volume, apply):
    restricted = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }

    def submit(name, *command, **spec):
        container = IMAGE | {
            "command": command,
            "securityContext": restricted,
            "env": [{"name": "A", "value": "a"}],
        }
        return apply(name, train=None, template={"spec": {"containers": [container]}}, **spec)

    script = '#!/bin/sh\ncat lib/words text.txt "$1" > "made-$RANK"'
    cluster.kubectl(
        "create", "configmap", "code", f"--from-literal=f0={script}", "--from-literal=f1=shipped "
    )
    cluster.kubectl("create", "configmap", "config", '--from-literal=ds.json={"steps": 1}')
    items = [{"key": "f0", "path": "main.sh", "mode": 0o755}, {"key": "f1", "path": "lib/words"}]
    coded = submit(
        "coded",
        "./main.sh",
        "{deepspeedConfig}",
        nodes=2,
        code={"configMap": "code", "items": items},
        inputs={"steps": {"type": "integer", "value": 7}},
        deepspeedConfig={"configMap": {"name": "config"}, "overrides": {"steps": "{inputs.steps}"}},
    )
    bare = submit("bare", "sh", "-c", "echo $(A) $PWD", volume=None)
    doomed = {
        "uses {outputDir} but has no volume": submit("no-volume", "touch", "{outputDir}/file", volume=None),
        "wrote file to its output folder": submit(
            "no-keeping", "sh", "-c", "touch $DEEPSCALE_OUTPUT_DIR/file", volume=None
        ),
        "pyton is not on the PATH": submit("no-command", "pyton"),
        "is mpi, but mpirun is not on the PATH": submit("no-launcher", "true", launcher="mpi"),
        "unknown placeholder {inputs.a}": submit("no-input", "echo", "{inputs.a}"),
        'spec.inputs.a.value: must be an integer, not "1"': submit(
            "wrong-type", "true", inputs={"a": {"type": "integer", "value": "1"}}
        ),
        "none is empty, or not in the job's namespace": submit(
            "no-config", "true", deepspeedConfig={"configMap": {"name": "none"}}
        ),
    }

    coded.await_status(phase="Succeeded", restarts=0)
    text = (volume.folder / "text.txt").read_text()
    for rank in (0, 1):
        assert (
            volume.output("coded") / f"code/made-{rank}"
        ).read_text() == f'shipped {text}{{\n  "steps": 7\n}}\n'
    bare.await_status(phase="Succeeded", restarts=0)
    assert cluster.kubectl("logs", bare.pod_names()[0]) == "[rank 0] a /\n"
    for message, job in doomed.items():
        assert message in job.await_status(phase="Failed", restarts=0)["message"]


def test_a_script_with_the_python_package_loses_a_node_and_at_most_one_step(
    cluster, volume, with_python, apply
):
    shutil.copytree(CHECKOUT / "build/python/deepscale", volume.folder / "deepscale", dirs_exist_ok=True)
    shutil.copy(CHECKOUT / "examples/python/encoder.py", volume.folder)
    example = yaml.safe_load((CHECKOUT / "examples/python/encoder.yaml").read_text())["spec"]
    command = example["template"]["spec"]["containers"][0]["command"]
    job = apply(
        "encoder", **with_python(command, "torch", inputs={"steps": {"type": "integer", "value": ENDLESS}})
    )
    await_while_healthy(job, 1, lambda: len(volume.metrics("encoder")) > 10, "ten steps")
    assert job.await_status(phase="Running")["memoryCopy"]["enabled"]
    lost = job.node_of(0)
    cluster.kill(lost)
    try:
        await_while_healthy(job, 2, lambda: volume.restarts("encoder"), "the next step")
        [recovery] = job.await_status(phase="Running", attempt=2)["recoveries"]
    finally:
        cluster.revive(lost)
    assert (recovery["cause"], recovery["source"]) == ("NodeLost", "memory") and recovery["lostSteps"] <= 1
    job.patch(suspend=True)
    wait_until(lambda: not job.all_pods(), "the pods to go")
    assert volume.checkpoints("encoder")[-1] == volume.metrics("encoder")[-1]["step"]
