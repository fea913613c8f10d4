"""Ranks, agents, nodes and the operator die under a running job."""

from cluster import wait_until
from support.training import ENDLESS

LONG = {"steps": ENDLESS, "checkpoint": {"everySteps": 20}}


def test_a_killed_rank_restarts_in_place_until_the_limit(volume, apply):
    job = apply("ranks", nodes=2, recovery={"maxRestarts": 2}, train=LONG)
    volume.await_steps("ranks", count=25)
    pods = job.pods()
    for attempt in (2, 3):
        job.kill_rank(1)
        volume.await_steps("ranks", attempt=attempt, count=25)
    assert [pod["metadata"]["uid"] for pod in job.all_pods()] == [pod["metadata"]["uid"] for pod in pods]

    job.kill_rank(1)
    status = job.await_status(phase="Failed", attempt=3, restarts=2)
    node = pods[1]["spec"]["nodeName"]
    assert (
        f"gave up after 2 restarts (recovery.maxRestarts): rank 1 on {node} was killed" in status["message"]
    )
    assert [(each["cause"], each["node"]) for each in status["recoveries"]] == [("RankFailed", node)] * 2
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


def test_a_new_operator_replaces_the_lost_node_of_rank_0_and_keeps_the_survivors(cluster, volume, apply):
    job = apply("nodes", nodes=3, recovery={"maxRestarts": 0}, train=LONG)
    job.await_status(phase="Running")
    operator = ["--namespace=deepscale-system", "deployment/deepscale-operator"]
    cluster.kubectl("rollout", "restart", *operator)
    cluster.kubectl("rollout", "status", *operator, "--timeout=120s")
    volume.await_steps("nodes", count=len(volume.metrics("nodes")) + 25)
    before = job.pods()
    lost = before[0]["spec"]["nodeName"]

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
