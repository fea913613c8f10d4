"""Whom the chart's NetworkPolicies admit, by Kubernetes' rules. The local cluster does not enforce them."""

import json
from collections import namedtuple

import pytest
from support.chart import CHART, REGISTRY, helm, render

Pod = namedtuple("Pod", "namespace labels")
JOB = Pod("team", {"deepscale.io/job": "a"})
FOREIGN_JOB = Pod("other", {"deepscale.io/job": "a"})
NEIGHBOUR = Pod("team", {})
PROMETHEUS = Pod("monitoring", {})
OPERATOR = Pod("ops", {"app.kubernetes.io/name": "deepscale", "app.kubernetes.io/instance": "release"})
METRICS_FROM = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}]


def policies(**values):
    objects = render(f"--set-json=networkPolicy={json.dumps(values)}")
    return [each for (kind, _), each in objects.items() if kind == "NetworkPolicy"]


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "Exists" for each in expressions)
    has_keys = all(each["key"] in labels for each in expressions)
    return has_keys and selector.get("matchLabels", {}).items() <= labels.items()


def open_ports(policies, caller, receiver):
    def is_caller(peer):
        if "namespaceSelector" in peer:
            is_there = selects(peer["namespaceSelector"], {"kubernetes.io/metadata.name": caller.namespace})
        else:
            is_there = caller.namespace == receiver.namespace
        return is_there and selects(peer.get("podSelector", {}), caller.labels)

    local = [each["spec"] for each in policies if each["metadata"]["namespace"] == receiver.namespace]
    isolating = [spec for spec in local if selects(spec["podSelector"], receiver.labels)]
    rules = [rule for spec in isolating for rule in spec["ingress"]]
    rules = [rule for rule in rules if not rule.get("from") or any(map(is_caller, rule["from"]))]
    if not isolating or not all(rule.get("ports") for rule in rules):
        return "all"
    return [port["port"] for rule in rules for port in rule["ports"]]


def test_only_the_documented_ports_are_open():
    made = policies(enabled=True, jobNamespaces=["team"], metricsFrom=METRICS_FROM)
    assert [each["spec"]["policyTypes"] for each in made] == [["Ingress"]] * 2
    for caller, receiver, ports in [
        (JOB, JOB, "all"),
        (OPERATOR, JOB, [8471]),
        (OPERATOR._replace(namespace="other"), JOB, []),
        (Pod("ops", {}), JOB, []),
        (FOREIGN_JOB, JOB, []),
        (NEIGHBOUR, JOB, []),
        (JOB, NEIGHBOUR, "all"),
        (JOB, OPERATOR, [8470]),
        (FOREIGN_JOB, OPERATOR, [8470]),
        (NEIGHBOUR, OPERATOR, []),
        (PROMETHEUS, OPERATOR, [8443]),
    ]:
        assert open_ports(made, caller, receiver) == ports, (caller, receiver)


def test_the_chart_has_none_by_default_and_the_metrics_are_closed_unless_asked_for():
    assert policies() == []
    assert open_ports(policies(enabled=True), PROMETHEUS, OPERATOR) == []


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("networkPolicy.enabled=true,monitoring.serviceMonitor.enabled=true", "networkPolicy.metricsFrom"),
        ("networkPolicy.jobNamespaces={team}", "unless networkPolicy.enabled"),
        ("networkPolicy.enabled=true,networkPolicy.jobNamespaces={Team}", "/networkPolicy/jobNamespaces/0"),
        ("networkPolicy.enabled=true,networkPolicy.metricsFrom[0].namespace=a", "'namespace' not allowed"),
    ],
)
def test_values_that_cannot_work_are_refused(settings, complaint):
    result = helm("template", CHART, REGISTRY, f"--set={settings}")
    assert result.returncode != 0 and complaint in result.stderr
