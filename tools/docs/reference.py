"""Writes docs/job-reference.md from the CRD. `./dev format` runs it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

CHECKOUT = Path(__file__).parents[2]
PAGE = CHECKOUT / "docs/job-reference.md"
PREFACE = """# Job reference

<!-- Generated from crds/deepscalejobs.yaml. Edit that, and run ./dev format. -->

Every field of a `DeepScaleJob`, as `kubectl explain dsj` has it. [The job](job.md) tells how they are used.
"""


def kind_of(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if "items" in schema:
        return f"list of {kind_of(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {kind_of(schema['additionalProperties'])}"
    words = ["date-time" if schema.get("format") == "date-time" else schema.get("type", "any")]
    if "minimum" in schema:
        words.append(f"{'above' if schema.get('exclusiveMinimum') else 'from'} {schema['minimum']}")
    if "maximum" in schema:
        words.append(f"{'below' if schema.get('exclusiveMaximum') else 'to'} {schema['maximum']}")
    return " ".join(words)


def escaped(text: str) -> str:
    return text.replace("*", r"\*").replace("|", r"\|")


def rows(schema: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        kind = kind_of(field) + (", required" if name in schema.get("required", []) else "")
        yield f"| `{prefix}{name}` | {kind} | {escaped(field['description'])} |"
        yield from rows(field, f"{prefix}{name}.")
        yield from rows(field.get("items", {}), f"{prefix}{name}[].")
        yield from rows(field.get("additionalProperties", {}), f"{prefix}{name}.NAME.")


def page() -> str:
    crd = yaml.safe_load((CHECKOUT / "crds/deepscalejobs.yaml").read_text())
    parts = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    lines = [PREFACE]
    for name in ("spec", "status"):
        lines += [f"## {name}", "", parts[name]["description"], ""]
        lines += ["| field | type | meaning |", "| --- | --- | --- |", *rows(parts[name]), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
