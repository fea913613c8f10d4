"""Ranks, agents, nodes and the operator die under a running job."""

import os
import signal

from cluster import BASE_IMAGE, OPERATOR_NODE, wait_until
from support.training import ENDLESS, is_running

LONG = {"steps": ENDLESS, "checkpoint": {"everySteps": 20}}


def script(text):
    """The spec of a job that runs a shell script in its output folder."""
    container = {"name": "main", "command": ["sh", "-c", f"cd $DEEPSCALE_OUTPUT_DIR; {text}"]}
    return {"train": None, "template": {"spec": {"containers": [container]}}}


def test_a_killed_rank_restarts_in_place_until_the_limit(volume, apply):
    job = apply("ranks", nodes=2, recovery={"maxRestarts": 2}, train=LONG)
    volume.await_steps("ranks", count=25)
    pods = job.pods()
    for attempt in (2, 3):
        job.kill_rank(attempt % 2)
        volume.await_steps("ranks", attempt=attempt, count=25)
    assert [pod["metadata"]["uid"] for pod in job.all_pods()] == [pod["metadata"]["uid"] for pod in pods]

    job.kill_rank(1)
    status = job.await_status(phase="Failed", attempt=3, restarts=2)
    node = pods[1]["spec"]["nodeName"]
    assert (
        f"gave up after 2 restarts (recovery.maxRestarts): rank 1 on {node} was killed" in status["message"]
    )
    assert job.causes() == [("RankFailed", pod["spec"]["nodeName"]) for pod in pods]
    wait_until(lambda: [pod["status"]["phase"] for pod in job.pods()] == ["Failed"] * 2, "the pods to end")
    volume.assert_undisturbed("ranks", nodes=2)


def test_tensor_pipeline_and_zero_resume_bit_for_bit_on_a_new_node(cluster, volume, apply):
    spec = {"nodes": 2, "slotsPerNode": 4, "parallelism": {"tensor": 2, "pipeline": 2}}
    train = {"zero": {"stage": 3}, "model": {"attention_dropout": 0.1}, "globalBatchSize": 8}
    job = apply("grid", **spec, train=train | {"steps": ENDLESS, "checkpoint": {"everySteps": 4}})
    volume.await_steps("grid", count=10)
    lost = job.pods()[1]["spec"]["nodeName"]
    cluster.kill(lost)
    try:
        volume.await_steps("grid", attempt=2)
    finally:
        cluster.revive(lost)
    assert [each["cause"] for each in job.status()["recoveries"]] == ["NodeLost"]
    job.delete()
    assert min(line["step"] for line in volume.metrics("grid") if line["attempt"] == 2) > 4
    volume.assert_undisturbed("grid", **spec, train=train)


def test_a_job_outlasts_an_upgrade_the_api_server_and_the_leader_dying_with_rank_0(cluster, volume, apply):
    job = apply("nodes", nodes=3, recovery={"maxRestarts": 0}, train=LONG)
    job.await_status(phase="Running")

    def trains_on():
        volume.await_steps("nodes", count=len(volume.metrics("nodes")) + 25)

    first_leader = cluster.leader()
    cluster.upgrade("--set=podAnnotations.upgraded=yes-indeed")
    wait_until(lambda: cluster.leader() not in ("", first_leader), "a new leader")
    with cluster.api_server_down():
        trains_on()
    step = volume.metrics("nodes")[-1]["step"]
    wait_until(lambda: job.status()["progress"]["step"] > step, "the operator to be back")
    assert job.status()["attempt"] == 1
    before = job.pods()
    lost = before[0]["spec"]["nodeName"]

    cluster.kill_leader()
    cluster.kill(lost)
    try:
        status = job.await_status(phase="Running", attempt=2, restarts=0)
        assert [(each["cause"], each["node"]) for each in status["recoveries"]] == [("NodeLost", lost)]
        after = job.pods()
        assert [pod["metadata"]["uid"] for pod in after[1:]] == [pod["metadata"]["uid"] for pod in before[1:]]
        assert len({pod["spec"]["nodeName"] for pod in after} - {lost}) == 3
        hostfile = "".join(f"{pod['status']['podIP']} slots=1\n" for pod in after)
        assert cluster.kubectl("get", "cm", "nodes-hostfile", "-o", "jsonpath={.data.hostfile}") == hostfile
        assert job.shell(1, "cat /etc/deepscale/hostfile") == hostfile
        job.await_event(f"{lost} was silent")
    finally:
        cluster.revive(lost)
    wait_until(lambda: len(job.all_pods()) == 3, "the returned node to clean up")
    assert job.status()["attempt"] == 2
    job.delete()
    volume.assert_undisturbed("nodes", nodes=3)


def test_a_waiting_job_does_not_take_the_node_of_one_that_is_recovering(cluster, apply):
    cores = cluster.kubectl("get", "node", "node-0", "-o", "jsonpath={.status.allocatable.cpu}")
    container = {
        "resources": {"requests": {"cpu": cores}},
        "env": [{"name": "OMP_NUM_THREADS", "value": "1"}],
    }
    whole_nodes = {"template": {"spec": {"containers": [container]}}}
    big = apply("big", nodes=4, train=LONG | {"microBatchSize": 3}, **whole_nodes)
    big.await_status(phase="Running")
    small = apply("small", **whole_nodes)
    small.await_event("needs 1 node")
    cluster.kubectl("delete", "pod", big.pod_names()[1])
    big.await_status(phase="Running", attempt=2)
    assert not small.all_pods()


def test_a_node_that_was_given_up_and_comes_back_corrupts_nothing(cluster, volume, apply):
    # With one node, the rank that is given up needs no peer to go on training, saving and writing metrics.
    job = apply("zombie", spareNodes=1, recovery={"nodeTimeout": "3s"}, train=LONG)
    for attempt, fault in ((2, cluster.cut_off), (3, cluster.freeze)):
        job.await_status(phase="Running", spares=1)
        volume.await_steps("zombie", attempt=attempt - 1, count=25)
        [spare] = [pod for pod in job.pods() if "deepscale.io/node-rank" not in pod["metadata"]["labels"]]
        lost = job.node_of(0)
        [zombie] = cluster.processes("deepscale-trainer")
        fault(lost)
        try:
            volume.await_steps("zombie", attempt=attempt, count=45)
            if fault == cluster.freeze:
                os.kill(zombie, signal.SIGCONT)  # ahead of its kubelet, which would end it
            wait_until(lambda zombie=zombie: not is_running(zombie), "the rank to see that it was given up")
        finally:
            cluster.heal(lost)
        assert job.node_of(0) == spare["spec"]["nodeName"] and job.causes()[-1] == ("NodeLost", lost)
        wait_until(lambda: job.all_pods() == job.pods(), "the returned node to clean up")
    [rank] = cluster.processes("deepscale-trainer")
    os.kill(rank, signal.SIGKILL)  # so that a checkpoint from after all that has to load
    volume.await_steps("zombie", attempt=4)
    assert 0 < float(job.await_status(phase="Running", attempt=4)["goodput"]) < 1
    job.delete()
    attempts = [line["attempt"] for line in volume.metrics("zombie")]
    assert attempts == sorted(attempts) and not list(volume.output("zombie").glob("checkpoints/damaged-*"))
    volume.assert_undisturbed("zombie")


def test_a_program_on_a_node_that_is_cut_off_stops_before_its_replacement_starts(cluster, volume, apply):
    writer = script("while :; do echo $DEEPSCALE_ATTEMPT >> written; sleep 0.05; done")
    job = apply("writer", spareNodes=1, recovery={"nodeTimeout": "3s"}, **writer)
    job.await_status(phase="Running", spares=1)
    written = volume.output("writer") / "written"
    lost = job.node_of(0)
    cluster.cut_off(lost)
    try:
        wait_until(lambda: written.exists() and written.read_text().count("2") > 10, "the replacement")
    finally:
        cluster.heal(lost)
    attempts = written.read_text().split()
    assert attempts == sorted(attempts)


def test_a_rank_that_has_finished_is_not_run_again_when_its_pod_goes(cluster, volume, apply):
    job = apply(
        "early", nodes=2, **script("echo $RANK >> ran; until [ $RANK = 1 -o -e end ]; do sleep 0.1; done")
    )
    job.await_status(finishedNodes=[1])
    cluster.kubectl("delete", "pod", job.pod_names()[1])
    (volume.output("early") / "end").touch()
    job.await_status(phase="Succeeded", attempt=1)
    assert sorted((volume.output("early") / "ran").read_text().split()) == ["0", "1"]


def test_a_job_gets_back_its_key_and_hostfile_and_outlasts_a_new_master_key(cluster, volume, apply, request):
    def children():
        return cluster.kubectl("get", "secret,configmap", "-l", "deepscale.io/job=keys", "-o", "name").split()

    # The gate holds the pod back until its Secret is gone. The sidecar outlasts the ranks' save.
    spec = script("trap 'touch saving; until [ -e saved ]; do sleep 0.1; done; exit' TERM; sleep 1d & wait")
    pod = spec["template"]["spec"]
    pod["schedulingGates"] = [{"name": "example.com/test"}]
    pod["containers"].append(
        {
            "name": "sidecar",
            "image": BASE_IMAGE,
            "imagePullPolicy": "Never",
            "command": ["sh", "-c", "until [ -e /volume/runs/keys/over ]; do sleep 0.1; done"],
            "volumeMounts": [{"name": "deepscale-volume", "mountPath": "/volume"}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "runAsNonRoot": True,
                "runAsUser": 65532,
            },
        }
    )
    job = apply("keys", **spec)
    output = volume.output("keys")
    request.addfinalizer(lambda: [(output / name).touch() for name in ("saved", "over")])

    def open_gate():
        cluster.kubectl("patch", "pod", job.pod_names()[0], '--patch={"spec": {"schedulingGates": null}}')

    wait_until(job.pods, "the pod")
    cluster.kubectl("delete", *children())
    open_gate()
    job.await_status(phase="Running")
    job.await_event("KeyRestored")
    cluster.kubectl("delete", "configmap", "keys-hostfile")
    wait_until(lambda: "configmap/keys-hostfile" in children(), "the hostfile")

    operator = ["--namespace=deepscale-system"]
    cluster.kubectl("delete", *operator, "secret", "deepscale-master-key")
    cluster.kubectl("delete", *operator, "pod", cluster.leader(), "--wait=false")
    wait_until((output / "saving").exists, "the save")
    job.await_event("waiting for the earlier pods")
    assert not job.pods()
    (output / "saved").touch()
    wait_until(job.pods, "the new pod")
    assert len(job.all_pods()) == 2
    open_gate()
    job.await_status(phase="Running", attempt=2, restarts=0)
    assert "KeyChanged" in job.describe() and "8471" not in job.describe()


def test_the_right_side_of_a_partition_is_blamed_and_a_stuck_rank_is_named(cluster, volume, apply):
    job = apply("stalls", nodes=3, recovery={"nodeTimeout": "3s"}, train=LONG)
    job.await_status(phase="Running")
    cluster.cut_off(OPERATOR_NODE, only_from_workers=True)
    try:
        job.await_event("cannot reach the agent")
    finally:
        cluster.heal(OPERATOR_NODE)
    wait_until(lambda: "message" not in job.status(), "the operator to reach the agents again")

    isolated = job.node_of(1)
    cluster.cut_off(isolated, only_from_workers=True)
    try:
        volume.await_steps("stalls", attempt=2)
    finally:
        cluster.heal(isolated)

    hanging = job.node_of(2)
    job.patch(recovery={"hangTimeout": "6s"})
    [rank] = cluster.processes("deepscale-trainer", RANK="2")
    os.kill(rank, signal.SIGSTOP)
    job.await_event(f"on {hanging}, rank 2 is stopped by a signal")
    job.patch(recovery={"hangTimeout": None})
    job.await_status(phase="Running", attempt=3, restarts=1)
    assert job.causes() == [("NodeLost", isolated), ("Hang", hanging)]
    job.delete()
    volume.assert_undisturbed("stalls", nodes=3)


def test_a_node_that_fails_twice_running_is_replaced(apply):
    job = apply("twice", train=LONG)
    job.await_status(phase="Running")
    bad = job.node_of(0)
    for attempt in (2, 3):
        job.kill_rank(0)
        job.await_status(phase="Running", attempt=attempt)
    assert job.causes() == [("RankFailed", bad), ("BadNode", bad)] and job.node_of(0) != bad


def test_a_drain_shrinks_the_job_it_grows_back_and_follows_an_edit_and_no_step_is_lost(
    cluster, volume, apply
):
    train = {"steps": ENDLESS, "microBatchSize": 1, "checkpoint": {"everySteps": 10**6}}  # only a stop saves
    job = apply("elastic", nodes=4, minNodes=2, train=train)
    job.await_status(phase="Running", nodes=4)
    drained = job.node_of(1)
    try:
        cluster.kubectl("drain", drained, "--delete-emptydir-data", "--timeout=60s")
        assert "training on 3 of 4 nodes" in job.await_status(phase="Running", nodes=3)["message"]
    finally:
        cluster.kubectl("uncordon", drained)
    job.await_status(phase="Running", nodes=4)
    job.patch(nodes=2)
    status = job.await_status(phase="Running", nodes=2)
    wait_until(lambda: len(job.all_pods()) == 2, "the other pods to go")
    assert sorted(pod["metadata"]["labels"]["deepscale.io/node-rank"] for pod in job.pods()) == ["0", "1"]
    assert status["recoveryCounts"] == {"Evicted": 1, "Resized": 3} and status["restarts"] == 0
    job.delete()

    lines = volume.metrics("elastic")
    assert [line["step"] for line in lines] == list(range(1, len(lines) + 1))
