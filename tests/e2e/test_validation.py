"""A job that cannot work says why, at apply or in `kubectl describe`, and harms no other."""

import json
import subprocess

import numpy as np
import pytest
import yaml
from cluster import BASE_IMAGE, ClusterError, wait_until
from cluster.paths import CHECKOUT
from support.training import ENDLESS, job

CRD = CHECKOUT / "crds/deepscalejobs.yaml"

OWN_PROGRAM = {"train": None, "template": {"spec": {"containers": [{"command": ["true"]}]}}}
REFUSED_AT_APPLY = [
    ({"nodez": 2}, "spec.nodez", "unknown field"),
    ({"train": {"optimizer": {"learningRate": 1}}}, "spec.train.optimizer.learningRate", "unknown field"),
    ({"nodes": 5}, "train.globalBatchSize", "does not divide"),
    ({"nodes": None, "slots": 4}, "train.globalBatchSize", "does not divide"),
    ({"nodes": 0}, "spec.nodes", "1"),
    ({"nodes": "2"}, "spec.nodes", '"'),
    ({"slots": 2}, "nodes and slots", "exactly one"),
    ({"train": None}, "command", "is required without spec.train"),
    ({"train": {"globalBatchSize": None}}, "spec.train.globalBatchSize", "is required"),
    ({"train": {"steps": None}}, "spec.train.steps", "exactly one of steps and epochs"),
    ({"train": {"optimizer": {"betas": [0.9, 1]}}}, "spec.train.optimizer.betas", "1"),
    ({"train": {"optimizer": {"schedule": "cosin"}}}, "spec.train.optimizer.schedule", "cosine"),
    ({"recovery": {"nodeTimeout": "500ms"}}, "spec.recovery.nodeTimeout", "1s or more"),
    ({"volume": {"mountPath": "data"}}, "spec.volume.mountPath", "/"),
    ({"name": "a" * 51}, "metadata.name", "at most 50"),
    ({"nodes": 2, "minNodes": 3}, "minNodes", "must be at most nodes"),
    ({"spareNodes": -1}, "spec.spareNodes", "0"),
    ({"parallelism": {"tensor": 2}}, "spec.parallelism", "does not divide"),
    ({"parallelism": {"context": 2}}, "spec.parallelism", "does not divide"),
    ({"parallelism": {"virtualStages": 2}}, "spec.parallelism.virtualStages", "needs a pipeline"),
    (OWN_PROGRAM | {"parallelism": {"auto": True}}, "spec.parallelism.auto", "needs spec.train"),
    ({"launcher": "mpi"}, "launcher", "no effect with train"),
    (OWN_PROGRAM | {"launcher": "slurm"}, "spec.launcher", "accelerate"),
    (OWN_PROGRAM | {"resumeFrom": {"glob": "*"}}, "spec.resumeFrom.args", "equired"),
    ({"inputs": {"a": {"value": 1}}}, "spec.inputs.a.type", "equired"),
    ({"deepspeedConfig": {"path": "a", "configMap": {"name": "b"}}}, "spec.deepspeedConfig", "only one of"),
    ({"recovery": {"hangTimeout": "10ms"}}, "spec.recovery.hangTimeout", "must be 1s or more"),
    ({"train": {"zero": {"offloadParameters": True}}}, "spec.train.zero.offloadParameters", "needs stage 3"),
    ({"train": {"lossScale": {"initial": 8}}}, "spec.train.lossScale", "unless precision is fp16"),
    ({"train": {"data": {"validateEverySteps": 5}}}, "spec.train.data.validationPath", "is required"),
    (
        {"train": {"data": {"sources": [{"path": "a"}]}}},
        "spec.train.data.path",
        "exactly one of path and sources",
    ),
    (
        {"train": {"data": {"validationFraction": 0.1, "validationPath": "a"}}},
        "spec.train.data.validationFraction",
        "only one of",
    ),
]


def complaint_of_run(manifest):
    done = subprocess.run(
        ["deepscale", "run", "-"], input=json.dumps(manifest), capture_output=True, text=True
    )
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize(("spec", "place", "cause"), REFUSED_AT_APPLY)
def test_apply_and_run_refuse_alike(cluster, spec, place, cause):
    manifest = job(**spec)
    with pytest.raises(ClusterError) as refusal:
        cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=json.dumps(manifest))
    for complaint in (str(refusal.value), complaint_of_run(manifest)):
        assert place in complaint and cause in complaint


def test_every_field_of_the_crd_is_described_and_known_to_the_programs():
    def skeleton(schema):
        assert schema["description"]
        return {key: skeleton(field) for key, field in schema.get("properties", {}).items()} or None

    def fill(empty, values):
        return {
            key: fill(empty[key], value) if isinstance(value, dict) and empty[key] else value
            for key, value in (empty | values).items()
        }

    root = yaml.safe_load(CRD.read_text())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    skeleton(root["status"])
    fields = skeleton(root["spec"])
    own = {
        "resumeFrom": {"glob": "*", "args": ["a"]},
        "code": {"configMap": "a"},
        "deepspeedConfig": {"path": "a", "configMap": None},
    }
    for manifest, values in (
        (job(train={"precision": "fp16", "lora": {"rank": 1}}), dict.fromkeys(own)),
        (job(**OWN_PROGRAM), own | {"train": None}),
    ):
        manifest["spec"] = fill(fields, manifest["spec"] | values | {"suspend": True})
        assert "the job is suspended" in complaint_of_run(manifest)


def test_doomed_jobs_say_why_while_another_trains_on(cluster, volume, apply):
    healthy = apply("healthy", train={"steps": ENDLESS, "checkpoint": {"everySteps": 200}})
    healthy.await_status(phase="Running")
    np.save(volume.folder / "wide.npy", np.array([1] * 999 + [300]))
    deep = json.loads('{"a":' * 900 + "1" + "}" * 900)

    def container(**fields):
        return {"template": {"spec": {"containers": [fields]}}}

    before_any_pod = {
        "no-claim": ({"volume": {"claimName": "nope"}}, "has no PersistentVolumeClaim nope"),
        "no-volume": ({"volume": None}, "Set spec.volume.claimName"),
        "same-folder": ({"outputDir": "/workspace/runs/healthy/"}, "the unfinished job healthy also writes"),
        "model-typo": ({"train": {"model": {"hiden_size": 8}}}, "Did you mean hidden_size?"),
        "pod-typo": (container(resource={}), 'unknown field "spec.containers[0].resource"'),
        "pod-type": (container(env="A=b"), "spec.template: a field has the wrong type"),
        "pod-invalid": (
            container(resources={"requests": {"cpu": 1}, "limits": {"cpu": "1m"}}),
            "less than or equal",
        ),
        "pod-deep": (container(deep=deep), "spec.template"),
    }
    in_the_pods = {
        "no-data": (
            {"nodes": 2, "train": {"data": {"path": "$(HOME)$$.txt"}}},
            "/workspace/$(HOME)$$.txt does not exist",
        ),
        "wide-token": (
            {"nodes": 2, "train": {"data": {"path": "wide.npy"}}},
            "token 300 at position 999 is outside",
        ),
    }
    doomed = [
        (apply(name, **spec), message) for name, (spec, message) in (before_any_pod | in_the_pods).items()
    ]
    too_big = apply("too-big", nodes=6)

    for each, message in doomed:
        status = each.await_status(phase="Failed")
        assert message in status["message"] and status["restarts"] == 0
        each.await_event(message)
        assert bool(each.all_pods()) == (each.name in in_the_pods)
        wait_until(
            lambda each=each: all(pod["status"]["phase"] == "Failed" for pod in each.pods()),
            "its pods to end",
        )
    too_big.await_event("needs 6 nodes, 4 are free. Of the others: 1 with the taint")
    assert too_big.status()["phase"] == "Pending" and not too_big.all_pods()
    volume.await_steps("healthy", count=len(volume.metrics("healthy")) + 5)
    assert healthy.status()["attempt"] == 1


def test_a_pod_that_cannot_start_is_explained(apply):
    restricted = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"image": "localhost/nowhere:1", "imagePullPolicy": "Never"}
    forbidden = apply("forbidden", template={"spec": {"containers": [container]}})
    missing = apply(
        "missing", template={"spec": {"containers": [container | {"securityContext": restricted}]}}
    )
    bare = container | {"image": BASE_IMAGE, "securityContext": restricted | {"runAsUser": 65532}}
    without_agent = apply("without-agent", template={"spec": {"containers": [bare]}})
    unclaimed = {"volumes": [{"name": "more", "persistentVolumeClaim": {"claimName": "nope"}}]}
    apply("unclaimed", template={"spec": unclaimed}).await_event("until its claims exist and are bound")
    assert "the image cannot run" in without_agent.await_status(phase="Failed", restarts=0)["message"]
    forbidden.await_event("violates PodSecurity")
    assert "ErrImageNeverPull" in missing.await_status(phase="Failed")["message"]
    wait_until(lambda: not missing.all_pods(), "its pod to be released")
