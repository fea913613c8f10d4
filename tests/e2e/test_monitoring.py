"""What is left to see of a job that loses the node of rank 0: in a real Prometheus, and on the volume."""

import base64
import json
import re
import subprocess

import pytest
import yaml
from cluster import ClusterError, chart, wait_until
from cluster.errors import run
from cluster.paths import CHECKOUT
from support.chart import CHART, REGISTRY, helm
from support.prometheus import dashboard_queries, promtool
from support.tensorboard import scalars
from support.training import ENDLESS

MONITORING = CHECKOUT / "helm/deepscale/monitoring"
ADDRESS = "127.0.0.1:9090"  # on the cluster's own network
FETCH = """
import ssl, sys, urllib.error, urllib.request as r
headers = {"Authorization": f"Bearer {token}"} if (token := sys.stdin.read()) else {}
try:
    answer = r.urlopen(r.Request(sys.argv[1], headers=headers), context=ssl._create_unverified_context())
except urllib.error.HTTPError as refusal:
    answer = refusal
print(answer.status, answer.read().decode(), sep="\\n")
"""


@pytest.fixture
def operators(cluster):
    pods = json.loads(cluster.kubectl("get", "pods", "--namespace=deepscale-system", "--output=json"))[
        "items"
    ]
    return [f"{pod['status']['podIP']}:8443" for pod in pods if "deletionTimestamp" not in pod["metadata"]]


@pytest.fixture(scope="module")
def token(cluster):
    """That of the chart's ServiceMonitor. This cluster lacks the CRD for the monitor itself."""
    own = f"--namespace={chart.NAMESPACE}"
    flags = ["--set=monitoring.serviceMonitor.enabled=true", "--show-only=templates/monitoring.yaml"]
    made = yaml.safe_load_all(helm("template", "deepscale", CHART, REGISTRY, own, *flags).stdout)
    wanted = [each for each in made if each["kind"] in ("ServiceAccount", "Secret", "ClusterRoleBinding")]
    objects = yaml.dump_all(sorted(wanted, key=lambda each: each["kind"] == "Secret"))
    cluster.kubectl("create", "--filename=-", stdin=objects)

    def issued():
        return cluster.kubectl(
            "get", "secret/deepscale-metrics-reader", own, "--output=jsonpath={.data.token}"
        )

    wait_until(issued, "the Secret to get its token")
    yield base64.b64decode(issued()).decode()
    cluster.kubectl("delete", "--ignore-not-found", "--filename=-", stdin=objects)


def fetch(cluster, url, token=""):
    """The status and the body."""
    status, _, body = run(*cluster.command("python", "-c", FETCH, url), stdin=token).partition("\n")
    return int(status), body


def test_only_a_token_that_may_get_metrics_reads_them(cluster, operators, token):
    stranger = cluster.kubectl("create", "token", "default").strip()
    for address in operators:
        for sent, wanted in [("", 401), ("made-up", 401), (stranger, 403), (token, 200)]:
            status, body = fetch(cluster, f"https://{address}/metrics", sent)
            assert (status, "deepscale_operator_leader" in body) == (wanted, wanted == 200)
        probes = f"http://{address.replace(':8443', ':8081')}"
        assert [fetch(cluster, f"{probes}/{path}")[0] for path in ("healthz", "metrics")] == [200, 404]


@pytest.fixture
def query(cluster, operators, token, tmp_path):
    """Asks a Prometheus that scrapes the operators, and gives pairs of labels and value."""
    scrape = {"job_name": "operator", "honor_labels": True, "static_configs": [{"targets": operators}]}
    scrape |= {"scheme": "https", "tls_config": {"insecure_skip_verify": True}}
    scrape |= {"authorization": {"credentials": token}}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    def query(text):
        try:
            answer = promtool("query", "instant", "--format=json", f"http://{ADDRESS}", text, cluster=cluster)
        except ClusterError as error:
            if "connection refused" in str(error) or "503" in str(error):
                return []
            raise
        return [(each["metric"], float(each["value"][1])) for each in json.loads(answer)]

    command = cluster.command("prometheus", f"--web.listen-address={ADDRESS}", "--log.level=warn")
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            yield query
        finally:
            server.kill()


def test_a_lost_node_shows_everywhere_and_costs_no_line(cluster, volume, apply, operators, token, query):
    job = apply("watched", nodes=2, train={"steps": ENDLESS, "checkpoint": {"everySteps": 20}})
    output = volume.output("watched")
    volume.await_steps("watched", count=30)
    wait_until(lambda: "loss" in job.status().get("progress", {}), "progress in the status")
    wait_until(lambda: any(output.glob("tensorboard/*tfevents*")), "the first curves")
    lost = job.pods()[0]["spec"]["nodeName"]
    printed = re.findall(r"^\[rank 0\] (.*)$", cluster.kubectl("logs", job.pod_names()[0]), re.MULTILINE)
    cluster.kill(lost)
    try:
        job.await_status(phase="Running", attempt=2)
    finally:
        cluster.revive(lost)
    [kept] = output.glob("logs/*/attempt-1/node-0.0.log")
    assert printed and all(f" 0 {line}\n" in kept.read_text() for line in printed)

    wait_until(lambda: query("deepscale_job_last_recovery_seconds > 0"), "Prometheus to see the recovery")
    [(labels, count)] = query("deepscale_job_recoveries_total > 0")
    assert (labels["namespace"], labels["job_name"], labels["cause"], count) == (
        "default",
        "watched",
        "NodeLost",
        1,
    )
    assert query("sum(deepscale_operator_leader)") == [({}, 1)]
    for text in dashboard_queries(json.loads((MONITORING / "dashboard.json").read_text())):
        wait_until(lambda text=text: query(text), f"an answer to {text}")
    for rule in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]:
        for selector in re.findall(r"deepscale_\w+(?:\{.*?\})?", rule["expr"]):
            assert query(selector), f"{rule['alert']} asks for {selector}"
    for address in operators:
        promtool("check", "metrics", stdin=fetch(cluster, f"https://{address}/metrics", token)[1])

    job.delete()
    wait_until(lambda: not query("deepscale_job_phase"), "the job's series to end")
    losses = [(step, pytest.approx(loss)) for step, loss in enumerate(volume.losses("watched"), 1)]
    resumed = [line["step"] for line in volume.metrics("watched") if line["attempt"] == 2]
    assert scalars(output)["loss"] == losses[: resumed[-1]]
