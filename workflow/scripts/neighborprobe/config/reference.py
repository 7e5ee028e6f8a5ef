"""The config's JSON schema and reference page, both made from the fields' descriptions. `./test --docs` writes them."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from neighborprobe.config.study import Config
from neighborprobe.storage.files import ROOT

SCHEMA, PAGE = ROOT / "resources/config.schema.json", ROOT / "docs/reference.md"
Schema = dict[str, Any]
TYPES = {"string": "text", "integer": "whole number", "boolean": "`true` or `false`", "object": "mapping"}
# Pydantic leaves a bound under its own name where it follows a validator.
KEYWORDS = {"oneOf": "anyOf", "ge": "minimum", "le": "maximum"}
HEADING = """\
# Config reference

<!-- Made from the fields in neighborprobe/config by `./test --docs`. -->

[Running a study](running.md#the-config) says how a file of your own changes these defaults.
"""


def schema_text() -> str:
    return json.dumps(_as_typed(Config.model_json_schema()), indent=1, ensure_ascii=False) + "\n"


def _as_typed(node: Any) -> Any:
    """Allow what a user's file may hold: part of a mapping, one value for a list, and a number for a name."""
    if isinstance(node, list):
        return list(map(_as_typed, node))
    if not isinstance(node, dict):
        return node
    typed = {
        KEYWORDS.get(key, key): (
            {name: _as_typed(each) for name, each in value.items()} if key == "properties" else _as_typed(value)
        )
        for key, value in node.items()
        if key not in ("required", "discriminator", "title")
    }
    if node.get("type") == "string":
        typed["type"] = ["string", "number"]
    if node.get("type") == "array" and node.get("minItems") == 1:
        listed = {key: typed.pop(key) for key in ("type", "items", "minItems")}
        typed["anyOf"] = [listed, listed["items"]]
    return typed


def page_text() -> str:
    schema = Config.model_json_schema()
    defaults = yaml.safe_load((ROOT / "config.yaml").read_text(encoding="utf-8"))
    return "\n".join([HEADING, *dict.fromkeys(_tables(schema, schema["$defs"], "", defaults))])


def _tables(section: Schema, models: dict[str, Schema], path: str, defaults: dict[str, Any]) -> Iterator[str]:
    """Yield the table of one mapping of the config, and then those of the mappings inside it."""
    title = f"`{path}`" if path else "Top level"
    if kind := section["properties"].get("kind", {}).get("const"):
        title += f" of kind `{kind}`"
    lines = [f"## {title}", "", *([section["description"], ""] if "description" in section else [])]
    lines += ["| key | values | default | meaning |", "|---|---|---|---|"]
    for key, field in section["properties"].items():
        is_known = key in defaults or key not in section.get("required", ())
        default = _shown(defaults.get(key, field.get("default"))) if is_known else "required"
        if key not in defaults and not path:
            default = ""
        lines.append(f"| `{key}` | {_values(field)} | {default} | {' '.join(field['description'].split())} |")
    yield "\n".join(lines) + "\n"
    for key, field in section["properties"].items():
        for step, model in _inner(field):
            own = {} if step else defaults.get(key) or {}
            yield from _tables(models[model], models, f"{path}.{key}{step}".lstrip("."), own)


def _inner(field: Any, step: str = "") -> Iterator[tuple[str, str]]:
    """Yield the models within a field, each with the rest of its path."""
    if not isinstance(field, dict):
        return
    if "$ref" in field:
        yield step, field["$ref"].rpartition("/")[2]
    yield from _inner(field.get("additionalProperties"), step + ".NAME")
    yield from _inner(field.get("items"), step + "[]")
    for option in field.get("anyOf", []) + field.get("oneOf", []):
        yield from _inner(option, step)


def _values(field: Schema) -> str:
    if options := field.get("anyOf"):
        return " or ".join(dict.fromkeys(_values(option) for option in options if option.get("type") != "null"))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    if field.get("type") == "array":
        return f"list of {_values(field['items'])}" if "enum" in field.get("items", {}) else "list"
    kind: str = field.get("type", "object")
    name = TYPES.get(kind, kind)
    bounds = {"from": field.get("ge", field.get("minimum")), "to": field.get("le", field.get("maximum"))}
    return name + "".join(f" {word} {bound:,}" for word, bound in bounds.items() if bound is not None)


def _shown(default: Any) -> str:
    if default is None or isinstance(default, dict):
        return ""
    text = yaml.safe_dump([default], default_flow_style=True, width=10_000).strip()[1:-1]
    return f"`{text}`" if len(text) < 50 else "see `config.yaml`"


if __name__ == "__main__":
    SCHEMA.write_text(schema_text(), encoding="utf-8")
    PAGE.write_text(page_text(), encoding="utf-8")
