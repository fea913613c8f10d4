"""The command line knows the bounds of the CRD."""

import re

import yaml
from cluster.paths import CHECKOUT

KNOWN_TO_PARSE_JOB = {
    "nodes", "slots", "slotsPerNode", "spareNodes", "recovery.fatalExitCodes.*", "code.items.*.mode",
    "train.optimizer.betas", "train.optimizer.betas.*", "train.lossScale.backoff", "train.zero.stage",
}  # fmt: skip


def bounds(schema, path):
    for key in ("maxLength", "maxItems", "maxProperties", "maximum"):
        if key in schema:
            yield ".".join(path), schema[key]
    inner = schema.get("properties", {}) | {"*": schema.get("items") or schema.get("additionalProperties")}
    for name, field in inner.items():
        yield from bounds(field, [*path, name]) if field else ()


def test_its_table_has_each_bound_of_the_crd():
    crd = yaml.safe_load((CHECKOUT / "crds/deepscalejobs.yaml").read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    table = re.findall(r'\{"([\w.*]+)", (\d+)\}', (CHECKOUT / "cli/common/api_rules.cpp").read_text())
    wanted = {path: most for path, most in bounds(spec, []) if path not in KNOWN_TO_PARSE_JOB}
    assert {path: int(most) for path, most in table} == wanted
