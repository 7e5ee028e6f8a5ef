"""The config's `replication` section: the settings that set the authors' code apart, and where to try them."""

from typing import Any, Literal

from neighborprobe.config.fields import Count, Index, Name, Precision, Section, Selection


class Protocol(Section):
    """In the order in which the ablation turns them."""

    special_tokens: bool
    alignment: Literal["offsets", "token_position"]
    schedule: Literal["adaptive", "minibatch", "authors"]
    relu_on_logits: bool
    run_filter: Literal["none", "authors"]


class Replication(Section):
    as_released: Protocol
    runs: Count
    precision: Precision | None
    cells: Literal["all"] | list[tuple[Name, Name, Name]]
    ablated_cells: Index
    own_summaries: Selection[str]


def variant_name(base: str, changes: dict[str, Any]) -> str:
    """Equal settings get equal names, and so share their files."""
    return "+".join([base, *(f"{key}-{str(value).lower()}" for key, value in changes.items())])
