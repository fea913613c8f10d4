"""The command line against the cluster, as a user who has only a built-in role in one namespace."""

import json
import os
import re
import signal
import subprocess

import pytest
from cluster import BASE_IMAGE, wait_until
from support.browser import require
from support.page import MARKUP, Page, serve
from support.training import ENDLESS, job, snapshot

VOLUME_PODS = ("get", "pods", "--selector=deepscale.io/volume-access", "--output=name")
LOUD = f"{MARKUP} \x1b]0;title\a \x1b[31mred"


class User:
    def __init__(self, cluster, kubeconfig, folder):
        self.prefix = cluster.command("kubectl", "deepscale")
        self.flag = f"--kubeconfig={kubeconfig}"
        self.folder = folder

    def start(self, *words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT):
        command = [*self.prefix, *map(str, words), self.flag]
        return subprocess.Popen(command, cwd=self.folder, stdout=stdout, stderr=stderr, text=True)

    def __call__(self, *words, code=0):
        """Returns all that it printed."""
        with self.start(*words) as process:
            printed = process.communicate(timeout=300)[0]
        assert process.returncode == code, printed
        assert "\x1b" not in printed and "\a" not in printed
        return printed

    def json(self, *words):
        with self.start(*words, "-o", "json", stderr=None) as process:
            return json.loads(process.communicate(timeout=300)[0])


@pytest.fixture
def deepscale(cluster, kubeconfig, apply, tmp_path):
    return User(cluster, kubeconfig, tmp_path)


@pytest.fixture
def page(cluster, tmp_path):
    require()
    page = Page(tmp_path / "profile", cluster.command())
    yield page
    page.close()


def script_job(name, *command, **spec):
    container = {
        "name": "main",
        "image": BASE_IMAGE,
        "imagePullPolicy": "Never",
        "command": command,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    user = {"runAsUser": 65532, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    return job(
        name, train=None, template={"spec": {"securityContext": user, "containers": [container]}}, **spec
    )


def contents(folder):
    return {path.relative_to(folder): data for path, data in snapshot(folder).items()}


def test_a_copy_that_is_killed_changes_nothing_and_goes_on_and_comes_back_whole(cluster, deepscale, tmp_path):
    model = tmp_path / "model"
    (model / "many").mkdir(parents=True)
    (model / "weights").write_bytes(os.urandom(1 << 20) * 100)
    for number in range(600):
        (model / f"many/{number} é'$(x)\n").write_text(str(number))
    target = cluster.storage / "models/big"

    def has_begun():
        return any(path.stat().st_size > 9 << 20 for path in target.parent.glob(".*/new/weights"))

    with deepscale.start("cp", "model", "shared:models/big") as first:
        wait_until(lambda: has_begun() or first.poll() is not None, "a part of the weights")
        first.kill()
    assert not target.exists()
    [left] = cluster.kubectl(*VOLUME_PODS).split()

    report = deepscale.json("cp", "model", "shared:models/big")
    assert report["files"] == 601 and report["bytesSent"] < report["bytes"] - (8 << 20)
    assert [path.name for path in target.parent.iterdir()] == ["big"]
    deepscale("cp", "shared:models/big", "back/")
    assert contents(tmp_path / "back/big") == contents(model)

    (tmp_path / "[a,b]").write_text("notes")
    assert deepscale.json("cp", "[a,b]", "model/many", "shared:several")["files"] == 601
    deepscale("cp", "shared:several/[a,b]", "shared:several/many", "both")
    assert contents(tmp_path / "both") == contents(cluster.storage / "several") != {}
    assert sorted(path.name for path in (tmp_path / "both").iterdir()) == ["[a,b]", "many"]

    assert "no claim sharde" in deepscale("cp", "model", "sharde:", code=1)
    assert "shared:nothing: there is no such" in deepscale("cp", "shared:nothing", ".", code=1)
    assert "does not start" in deepscale("cp", "model", "shared:", "--image=Not An Image!", code=1)
    running = (*VOLUME_PODS, "--field-selector=status.phase=Running")
    wait_until(
        lambda: left not in cluster.kubectl(*running), "the killed command's pod to end by itself", 200
    )
    deepscale("cp", "model/many/0 é'$(x)\n", "shared:models/")
    wait_until(lambda: not cluster.kubectl(*VOLUME_PODS), "every volume pod to go")


def test_code_travels_with_a_job_whose_failure_stays_text_everywhere(cluster, deepscale, page, tmp_path):
    (tmp_path / "src/lib").mkdir(parents=True)
    (tmp_path / "src/lib/loud").write_text(LOUD + "\n")
    (tmp_path / "src/full").write_bytes(os.urandom(999_000))
    script = tmp_path / "src/run.sh"
    script.write_text('#!/bin/sh\necho "got $1"; cat lib/loud; exit 3\n')
    script.chmod(0o755)
    inputs = {"word": {"type": "string", "value": "default"}}
    manifest = script_job(
        "loud", "./run.sh", "{inputs.word}", inputs=inputs, recovery={"fatalExitCodes": [3]}
    )
    (tmp_path / "job.yaml").write_text(json.dumps(manifest))
    submit = ("submit", "job.yaml", "--code=src", "--follow")

    with serve(deepscale.flag, prefix=cluster.command()) as address:
        page.open(address)
        page.await_text(".welcome", "No jobs")
        page.photograph(tmp_path, "no-jobs")
        printed = deepscale(*submit, "--input", "word=a 'b' $(c)", code=1)
        assert (
            "[rank 0] got a 'b' $(c)\n" in printed
            and f"[rank 0] {MARKUP} \\u001b]0;title\\u0007 red\n" in printed
        )
        assert MARKUP in deepscale("status")
        assert deepscale.json("logs", "loud", "--rank=0", "--tail=1")["text"] == LOUD

        page.await_text(".jobs .message", MARKUP)
        page.click(".name")
        page.await_text(".notice.message", MARKUP)
        page.await_text(".no-curves", "No steps")
        page.photograph(tmp_path, "failed")
        for tab, where in (("log", ".lines"), ("events", ".events")):
            page.click(f".to-{tab}")
            page.await_text(where, MARKUP)
            page.assert_clean(address)

    assert "--replace" in deepscale(*submit, code=1)
    assert "has finished" in deepscale("resume", "loud", code=1)
    assert "Did you mean loud?" in deepscale("delete", "loud", "louf", code=1)
    script.write_text('#!/bin/sh\necho "edited $1" | tee $DEEPSCALE_OUTPUT_DIR/result\n')
    assert "[rank 0] edited default\n" in deepscale(*submit, "--replace")
    deepscale("cp", "job/loud:", "out")
    assert (tmp_path / "out/result").read_text() == "edited default\n"
    deepscale("delete", "loud")
    wait_until(lambda: "-code-" not in cluster.kubectl("get", "configmaps"), "the code to go with its job")
    assert (cluster.storage / "runs/loud/result").exists()


def test_a_watched_status_gets_its_curve_back_when_the_volume_can_be_read_again(cluster, deepscale, tmp_path):
    script = """cd $DEEPSCALE_OUTPUT_DIR; umask 777; echo '{"step": 1, "loss": 2}' >metrics.jsonl; sleep 1d"""
    (tmp_path / "job.yaml").write_text(json.dumps(script_job("locked", "sh", "-c", script)))
    deepscale("submit", "job.yaml")
    watched = tmp_path / "watched"
    with watched.open("w") as file, deepscale.start("status", "locked", "--watch", stdout=file) as watcher:
        try:
            wait_until(lambda: "Permission denied" in watched.read_text(), "the complaint")
            (cluster.storage / "runs/locked/metrics.jsonl").chmod(0o644)
            wait_until(lambda: "┤" in watched.read_text(), "the curve")
        finally:
            watcher.send_signal(signal.SIGINT)


def test_the_page_the_log_and_the_status_follow_a_job_that_loses_a_node(
    cluster, deepscale, apply, volume, page, tmp_path
):
    trained = apply("observed", nodes=2, train={"steps": ENDLESS, "checkpoint": {"everySteps": 40}})
    followed = tmp_path / "followed"
    with (
        serve(prefix=cluster.command()) as address,
        followed.open("w") as file,
        deepscale.start("logs", "observed", "--follow", stdout=file) as follower,
    ):
        try:
            page.open(address)
            page.await_text(".jobs", "Running")
            page.click(".name")
            page.await_text(".checkpoints", "checkpoints/step-")
            wait_until(lambda: "[rank 0] step" in followed.read_text(), "the log")

            # The node whose pod is answering the page and the log, just after its rank's last words.
            lost = trained.pods()[1]["spec"]["nodeName"]
            trained.shell(
                1, "for rank in $(cat /proc/1/task/1/children); do echo last words >/proc/$rank/fd/1; done"
            )
            wait_until(lambda: "[rank 1] last words" in followed.read_text(), "the last words")
            cluster.kill(lost)
            page.await_text(".recoveries", "NodeLost")
            cluster.revive(lost)
            wait_until(
                lambda: "agents' memory" in followed.read_text().partition("--- attempt 2")[2], "attempt 2"
            )
            reached = max(line["step"] for line in volume.metrics("observed") if line["attempt"] == 1)
            wait_until(lambda: page.curve("loss")[0][-1] > reached + 40, "the curve to go on")
            recovered = re.compile(rf"{lost}.*memory.*The copy in memory is on", re.DOTALL)
            wait_until(lambda: recovered.search(page.text(".recoveries")), "the page to show the recovery")
            page.photograph(tmp_path, "overview")
            wait_until(lambda: len(trained.all_pods()) == 2, "the returned node to remove its old pod")
            assert "last words" not in (viewed := deepscale("logs", "observed", "--context=view"))
            assert "only the pods that still exist" in viewed and "[rank 0] step" in viewed
            assert "NodeLost" in deepscale("status", "observed", "--context=view")

            page.click(".to-log")
            page.await_text(".lines", "Attempt 2")
            page.photograph(tmp_path, "log")
            page.type(".rank-filter", "1")
            wait_until(lambda: set(page.texts(".line .rank")) == {"1"}, "the lost rank's lines alone")
            assert "last words" in page.texts(".line .text")
            page.click(".to-events")
            page.await_text(".events", lost)
            page.photograph(tmp_path, "events")
            page.click(".to-topology")
            page.await_text("iframe")
            fetch = (
                "{const r = new XMLHttpRequest(); r.open('GET', frame.src, false); r.send(); r.responseText}"
            )
            assert '"rank":1' in page.evaluate("frame = document.querySelector('iframe');" + fetch)
            page.photograph(tmp_path, "topology")
            page.click("#home")
            page.await_text(".jobs", "observed")
            page.photograph(tmp_path, "jobs")
            page.assert_clean(address)
        finally:
            follower.send_signal(signal.SIGINT)
    assert followed.read_text().count("last words") == 1

    deepscale("suspend", "observed")
    trained.await_status(phase="Suspended")
    wait_until(lambda: not trained.all_pods(), "the pods to go")
    assert deepscale("logs", "observed", "--rank=1", "--attempt=1").endswith("[rank 1] last words\n")
    summary = deepscale.json("status", "observed")
    assert summary["step"] == volume.metrics("observed")[-1]["step"]
    assert summary["recoveries"][0]["node"] == lost and 0 < summary["goodput"] < 1
    for curve in summary["curves"].values():
        assert curve["step"] == sorted(set(curve["step"]))
    assert [each["phase"] for each in deepscale.json("list", "-n", "default")] == ["Suspended"]

    with deepscale.start("status", "observed", "--watch") as watcher:
        assert any("observed  Suspended" in line for line in watcher.stdout)
        deepscale("resume", "observed")
        assert any("observed  Running" in line for line in watcher.stdout)
        deepscale("delete", "observed")
        assert "observed was deleted" in watcher.stdout.read()
    wait_until(lambda: not cluster.kubectl(*VOLUME_PODS), "every volume pod to go")
