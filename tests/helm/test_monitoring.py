"""The chart's objects for Prometheus and Grafana. tests/e2e/test_monitoring.py runs their queries."""

import json
from pathlib import Path

import pytest
import yaml
from support.chart import render
from support.prometheus import dashboard_queries, promtool

ALL = [f"--set=monitoring.{part}.enabled=true" for part in ("serviceMonitor", "alerts", "dashboard")]
READER = "deepscale-metrics-reader"


@pytest.fixture(scope="module")
def objects():
    return render(*ALL, "--set=monitoring.alerts.labels.release=stack,monitoring.serviceMonitor.interval=5s")


def test_they_are_optional(objects):
    assert objects.keys() - render().keys() == {
        ("Service", "deepscale-metrics"),
        ("ServiceMonitor", "deepscale-metrics"),
        *((kind, READER) for kind in ("ServiceAccount", "Secret", "ClusterRoleBinding")),
        ("PrometheusRule", "deepscale-alerts"),
        ("ConfigMap", "deepscale-dashboard"),
    }


def test_the_monitor_leads_to_the_operators_port(objects):
    monitor, service = objects["ServiceMonitor", "deepscale-metrics"], objects["Service", "deepscale-metrics"]
    pod = objects["Deployment", "deepscale-operator"]["spec"]["template"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    [port], [container] = service["spec"]["ports"], pod["spec"]["containers"]
    [endpoint] = monitor["spec"]["endpoints"]
    wanted = {"port": port["name"], "scheme": "https", "interval": "5s", "honorLabels": True}
    assert wanted.items() <= endpoint.items()
    [number] = [each["containerPort"] for each in container["ports"] if each["name"] == port["targetPort"]]
    assert f"--metrics-port={number}" in container["args"]


def test_the_monitors_token_may_read_metrics_and_no_more(objects):
    [endpoint] = objects["ServiceMonitor", "deepscale-metrics"]["spec"]["endpoints"]
    secret = objects["Secret", endpoint["authorization"]["credentials"]["name"]]
    account = secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]
    subject = {"kind": "ServiceAccount", "name": account, "namespace": "ops"}
    [binding] = [each for each in objects.values() if subject in each.get("subjects", [])]
    role = render()["ClusterRole", binding["roleRef"]["name"]]  # it is there without the monitor too
    assert role["rules"] == [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]


def test_the_labels_by_which_they_are_found(objects):
    assert objects["PrometheusRule", "deepscale-alerts"]["metadata"]["labels"]["release"] == "stack"
    assert objects["ConfigMap", "deepscale-dashboard"]["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_promtool_accepts_the_rules_and_every_query_of_the_dashboard(objects, tmp_path):
    dashboard = json.loads(objects["ConfigMap", "deepscale-dashboard"]["data"]["deepscale.json"])
    queries = [
        {"record": f"query_{n}", "expr": query} for n, query in enumerate(dashboard_queries(dashboard))
    ]
    groups = [
        *objects["PrometheusRule", "deepscale-alerts"]["spec"]["groups"],
        {"name": "d", "rules": queries},
    ]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": groups}))
    assert "SUCCESS: 21 rules found" in promtool("check", "rules", tmp_path / "rules.yaml")


def test_each_alert_fires_when_it_should_and_only_then():
    assert "SUCCESS" in promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))
