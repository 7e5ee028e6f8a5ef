"""The config's `replication` section: the settings that set the authors' code apart, and where to try them."""

from typing import Any, Literal

from neighborprobe.config.fields import Count, Index, Name, Precision, Section, Selection


class Protocol(Section):
    """Each can be switched alone. The ablation turns them in this order."""

    elmo_layer: Index | None = 1
    """The layer of ELMo: their code takes the first LSTM, and their paper names the second. Null keeps `layers`."""
    special_tokens: bool
    """Whether the tokenizer adds its special tokens."""
    alignment: Literal["offsets", "token_position"]
    """How a word's token is found."""
    schedule: Literal["adaptive", "minibatch", "authors"]
    """How probes are trained."""
    relu_on_logits: bool
    """Whether a ReLU follows the logits."""
    run_filter: Literal["none", "authors"]
    """`authors` drops runs that score 60% or less."""


class Replication(Section):
    as_released: Protocol
    """What the authors' code does. The config's own settings are the corrected protocol."""
    runs: Count
    """Runs as released; the corrected protocol has the top-level `runs`."""
    precision: Precision | None
    """Of the probes that leave our schedule; by default `training.precision`."""
    cells: Literal["all"] | list[tuple[Name, Name, Name]]
    """A list of `[encoder, task, position]` to run as released. The corrected protocol always runs all."""
    ablated_cells: Index
    """How many cells get an ablation: those in which the protocols differ most."""
    own_summaries: Selection[str]
    """Summaries of runs on our own sentences, on which the paper's claims are judged. A later one overrides."""


def variant_name(base: str, changes: dict[str, Any]) -> str:
    """Equal settings get equal names, and so share their files."""
    return "+".join([base, *(f"{key}-{str(value).lower()}" for key, value in changes.items())])
