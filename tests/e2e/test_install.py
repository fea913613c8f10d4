"""What a platform team does to the chart while a job trains, and what the operator lets a job's author do."""

import base64
import hmac
import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest
import yaml
from cluster import BASE_IMAGE, ClusterError, chart, wait_until
from support.chart import CHART, CHECKOUT
from support.training import ENDLESS
from support.training import job as manifest

OWN_NAMESPACE = f"--namespace={chart.NAMESPACE}"
OPERATORS = ["pods", OWN_NAMESPACE, "--selector=app.kubernetes.io/name=deepscale"]


def get(cluster, *what):
    return json.loads(cluster.kubectl("get", *what, "--output=json"))


def helm(cluster, *arguments):
    subprocess.run(cluster.command("helm", *arguments, OWN_NAMESPACE), check=True)


@pytest.fixture
def next_chart(tmp_path):
    """Its CRD has one more field."""
    file = shutil.copytree(CHART, tmp_path / "chart") / "deepscalejobs.yaml"
    crd = yaml.safe_load(file.read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["novelty"] = {"type": "string"}
    file.write_text(json.dumps(crd))
    return file.parent


def test_an_upgrade_changes_the_crd_and_a_job_outlasts_the_charts_removal(cluster, volume, apply, next_chart):
    def schema():
        return json.dumps(get(cluster, "crd/deepscalejobs.deepscale.io")["spec"])

    job = apply("stays", train={"steps": ENDLESS, "checkpoint": {"everySteps": 10**6}})
    job.await_status(phase="Running")
    [pod] = job.pods()

    policies = "--set=networkPolicy.enabled=true,networkPolicy.jobNamespaces={default}"
    try:
        helm(cluster, "upgrade", "deepscale", str(next_chart), "--reuse-values", policies)
        assert "novelty" in schema()
        [selector] = get(cluster, "networkpolicy/deepscale-jobs")["spec"]["podSelector"]["matchExpressions"]
        assert selector["key"] in pod["metadata"]["labels"]
    finally:
        helm(cluster, "uninstall", "deepscale")
        try:
            wait_until(lambda: not get(cluster, *OPERATORS)["items"], "the operator to go")
            volume.await_steps("stays", count=len(volume.metrics("stays")) + 5)
            last_seen = job.status()["progress"]["step"]
            cluster.kubectl("delete", "lease/deepscale-operator", OWN_NAMESPACE)  # not to wait it out
        finally:
            subprocess.run(cluster.command(*chart.install_command()), check=True)
            cluster.kubectl("rollout", "status", chart.DEPLOYMENT, OWN_NAMESPACE, "--timeout=90s")

    assert "novelty" not in schema()
    wait_until(lambda: job.status()["progress"]["step"] > last_seen, "the new operator to take the job over")
    assert job.status()["attempt"] == 1
    assert [each["metadata"]["uid"] for each in job.pods()] == [pod["metadata"]["uid"]]


@pytest.fixture
def upgrade(cluster):
    """Changes the chart's values until the test ends, and returns once only new operators are left."""

    @contextmanager
    def replacing_operators():
        old = {pod["metadata"]["name"] for pod in get(cluster, *OPERATORS)["items"]}
        yield
        wait_until(lambda: cluster.leader() not in {"", *old}, "a new operator to lead")

    def upgrade(**values):
        with replacing_operators():
            cluster.upgrade(*(f"--set-json={key}={json.dumps(value)}" for key, value in values.items()))

    yield upgrade
    with replacing_operators():
        helm(cluster, "rollback", "deepscale")
        cluster.kubectl("rollout", "status", chart.DEPLOYMENT, OWN_NAMESPACE, "--timeout=90s")


def refusal_in(cluster, namespace):
    try:
        flags = ["--dry-run=server", f"--namespace={namespace}", "--filename=-"]
        cluster.kubectl("create", *flags, stdin=json.dumps(manifest()))
    except ClusterError as error:
        return str(error)
    return ""


def test_a_confined_operator_serves_its_namespaces_and_others_refuse_jobs(
    cluster, apply, upgrade, rdma_nodes
):
    """The same upgrade brings jobDefaults, since each takes a while."""
    running = apply("running", train={"steps": ENDLESS, "checkpoint": {"everySteps": 10**6}})
    running.await_status(phase="Running")
    pods = running.pod_names()

    cluster.kubectl("create", "namespace", "closed")
    defaults = {
        "tolerations": [{"key": "jobs", "operator": "Exists"}],
        "devices": {"rdma/ib": 1},
        "env": [{"name": "OMP_NUM_THREADS", "value": "9"}, {"name": "TEXT", "value": '"é" $(POD_IP) $$'}],
        "imagePullSecrets": [{"name": "registry"}],
    }
    upgrade(watchNamespaces=["closed", "default"], jobDefaults=defaults)
    if "validatingadmissionpolicies" in cluster.kubectl("api-resources"):  # from Kubernetes 1.30
        wait_until(lambda: refusal_in(cluster, "kube-public"), "the admission policy to hold")
        assert "only in these namespaces: closed, default." in refusal_in(cluster, "kube-public")
    account = f"--as=system:serviceaccount:{chart.NAMESPACE}:deepscale-operator"
    with pytest.raises(ClusterError, match="forbidden"):
        cluster.kubectl("get", "pods", "--namespace=kube-public", account)

    # As when a namespace is deleted: the next leader can list nothing there.
    cluster.kubectl("delete", "rolebinding/deepscale-operator-jobs", "--namespace=closed")
    leader = cluster.leader()
    cluster.kubectl("delete", "pod", leader, OWN_NAMESPACE)
    new = apply("new", nodes=2)
    new.await_status(phase="Succeeded")
    assert sorted(pod["spec"]["nodeName"] for pod in new.pods()) == rdma_nodes
    assert get(cluster, "networkpolicies", "--selector=deepscale.io/job=new")["items"]
    spec = new.pods()[0]["spec"]
    hub, *others = spec["containers"][0]["env"][:3]
    assert hub["name"] == "HF_ENDPOINT"
    assert others == [defaults["env"][1], {"name": "OMP_NUM_THREADS", "value": "1"}]
    assert defaults["tolerations"][0] in spec["tolerations"]
    assert spec["imagePullSecrets"] == defaults["imagePullSecrets"]
    assert running.status()["attempt"] == 1 and running.pod_names() == pods


def test_a_job_gets_only_its_own_key_and_changes_nothing_that_is_not_its_own(cluster, apply):
    cluster.kubectl("create", "configmap", "tenant-hostfile", "--from-literal=hostfile=mine")
    job = apply("tenant", train={"steps": ENDLESS})
    stray = apply("stray", template={"metadata": {"namespace": chart.NAMESPACE}})
    assert "spec.template.metadata.namespace" in stray.await_status(phase="Failed")["message"]
    job.await_event("is somebody else's")
    assert get(cluster, "configmap/tenant-hostfile")["data"] == {"hostfile": "mine"}

    uid = get(cluster, "dsj/tenant")["metadata"]["uid"]
    pod, secret = get(cluster, "pods,secrets", "--all-namespaces", "-l", "deepscale.io/job=tenant")["items"]
    for child in (pod, secret):
        assert child["metadata"]["namespace"] == "default"
        assert [owner["uid"] for owner in child["metadata"]["ownerReferences"]] == [uid]
    assert pod["spec"]["automountServiceAccountToken"] is False
    master = get(cluster, "secret/deepscale-master-key", OWN_NAMESPACE)["data"]["key"]
    derived = hmac.new(master.encode(), f"job {uid}".encode(), "sha256").hexdigest()
    assert base64.b64decode(secret["data"]["key"]).decode() == derived
    cluster.kubectl("delete", "configmap/tenant-hostfile")


def test_a_job_has_its_network_policy_before_its_pods_and_keeps_it(cluster, apply):
    """The cluster enforces none. tests/operator has whom it admits."""

    def policies():
        return get(cluster, "networkpolicies", "--selector=deepscale.io/job=closed")["items"]

    def forbid_policies():
        cluster.kubectl("create", "quota", "none", "--hard=count/networkpolicies.networking.k8s.io=0")
        wait_until(lambda: get(cluster, "quota/none")["status"].get("used"), "the quota to count")

    forbid_policies()
    container = {"name": "main", "ports": [{"containerPort": 6006}]}
    job = apply("closed", train={"steps": ENDLESS}, template={"spec": {"containers": [container]}})
    wait_until(lambda: "NetworkPolicy cannot be written" in job.status().get("message", ""), "the refusal")
    assert job.all_pods() == []
    cluster.kubectl("delete", "quota/none")
    job.await_status(phase="Running")
    [made] = policies()
    assert made["spec"]["ingress"][-1] == {"ports": [{"port": 6006, "protocol": "TCP"}]}
    assert made["spec"]["podSelector"]["matchLabels"].items() <= job.pods()[0]["metadata"]["labels"].items()
    [operators] = made["spec"]["ingress"][1]["from"]
    for pod in get(cluster, *OPERATORS)["items"]:
        assert operators["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()

    name = f"networkpolicy/{made['metadata']['name']}"
    for change in (["patch", name, "--type=merge", '--patch={"spec": {"ingress": [{}]}}'], ["delete", name]):
        cluster.kubectl(*change)
        wait_until(lambda: [each["spec"] for each in policies()] == [made["spec"]], "the policy to come back")

    forbid_policies()
    cluster.kubectl("delete", name)
    job.await_event("NoNetworkPolicy")
    assert job.await_status(phase="Running")["attempt"] == 1


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_a_deleted_jobs_network_policy_lasts_as_long_as_its_pods(cluster, apply, cascade):
    def policies():
        return [each["metadata"] for each in get(cluster, "networkpolicies", selector)["items"]]

    def owners():
        return [{owner["name"] for owner in each["ownerReferences"]} for each in policies()]

    def finish_saving(pod):
        cluster.kubectl("exec", pod, "--", "touch", "/dev/shm/saved")

    name = f"saves-{cascade}"
    selector = f"--selector=deepscale.io/job={name}"
    script = "trap '' TERM; touch /dev/shm/began; until [ -e /dev/shm/saved ]; do sleep 0.2; done"
    container = {"name": "main", "image": BASE_IMAGE, "imagePullPolicy": "Never"}
    container["command"] = ["sh", "-c", script]
    container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    user = {"runAsUser": 65532, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    template = {"spec": {"securityContext": user, "containers": [container]}}
    job = apply(name, nodes=2, train=None, volume=None, template=template)
    job.await_status(phase="Running")
    first, last = job.pod_names()
    for rank in (0, 1):
        job.shell(rank, "until [ -e /dev/shm/began ]; do sleep 0.2; done")
    wait_until(lambda: owners() == [{name, first, last}], "the pods to own the policy")
    [made] = policies()

    cluster.kubectl("delete", "dsj", name, f"--cascade={cascade}")
    wait_until(lambda: not job.pods() and owners() == [{first, last}], "the policy to be left to the pods")
    finish_saving(first)
    wait_until(lambda: owners() == [{last}], "the policy to be left to the last pod")
    assert cascade == "foreground" or policies()[0]["uid"] == made["uid"]

    cluster.kubectl("delete", "networkpolicies", selector, "--wait=false")
    wait_until(lambda: owners() == [{last}], "the policy to come back")
    finish_saving(last)
    wait_until(lambda: not job.all_pods() and not policies(), "the pod and the policy to go")


def test_the_examples_for_clouds_are_accepted(cluster):
    files = [*CHECKOUT.glob("examples/*/claim.yaml")]
    files += [claim.with_name("job.yaml") for claim in files]
    flags = ["--dry-run=server", "--namespace=kube-public", "--output=name"]  # `default` has such a claim
    assert len(cluster.kubectl("create", *flags, *(f"--filename={file}" for file in files)).split()) == 4
