"""The entries of `encoder_definitions`, and the series of checkpoints, sizes or seeds that one may stand for."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import BeforeValidator, Field, create_model, model_validator

from neighborprobe.config.fields import Count, Index, Precision, Section, Selection, Subset, listed_layers
from neighborprobe.registry import ENCODER_KINDS

Layers = Annotated[Selection[Index] | Literal["all", "last"], BeforeValidator(listed_layers)]
Checksum = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]
LABEL = re.compile(r"[\w.+-]+")
# Each key that names weights, and the key that pins them.
PINS = {"model": "revision", "options": "options_sha256", "weights": "weights_sha256", "path": "sha256"}


class Series(Section):
    """Give one of `members`, `revisions` and `checkpoints`."""

    axis: str | None = None
    """What the members differ in, for the figure. By default "training step", "revision" or "member"."""
    members: dict[str, dict[str, Any]] = {}
    """For each member, the keys of the definition that it changes. Its encoder is `NAME@MEMBER`."""
    revisions: Subset[str] = []
    """Branches, tags or commits of `model`. Each is a member."""
    checkpoints: str | None = None
    """A folder whose `checkpoint-N` folders are the members, each named N."""
    keep_weights: bool = True
    """`false` downloads each member in its turn, under `outdir`, and deletes it once it is done with."""

    @model_validator(mode="after")
    def check_members(self) -> "Series":
        if sum(map(bool, (self.members, self.revisions, self.checkpoints))) != 1:
            raise ValueError("give one of `members`, `revisions` and `checkpoints`")
        for label, changes in self.members.items():
            if not LABEL.fullmatch(label):
                raise ValueError(f"the member '{label}' becomes a file name, so use only letters, digits and _ . + -")
            if "series" in changes:
                raise ValueError(f"the member '{label}' cannot be a series itself")
        return self

    def spelled_out(self) -> "Series":
        """Return the same series, with an `axis` and `members`."""
        members, axis = self.members, "member"
        if self.checkpoints:
            members, axis = _checkpoints(Path(self.checkpoints).expanduser()), "training step"
        elif self.revisions:
            members = {"-".join(LABEL.findall(revision)): {"revision": revision} for revision in self.revisions}
            axis = "training step" if all("step" in revision for revision in self.revisions) else "revision"
            if len(members) < len(self.revisions):
                raise ValueError("two revisions would get one file name. Name them under `members`")
        return Series(axis=self.axis or axis, members=members, keep_weights=self.keep_weights)


def _checkpoints(folder: Path) -> dict[str, dict[str, Any]]:
    named = {path.name.removeprefix("checkpoint-"): path for path in folder.glob("checkpoint-*") if path.is_dir()}
    if not named:
        raise ValueError(f"there is no folder {folder.absolute() / 'checkpoint-*'}")
    # One such as checkpoint-final comes after the numbers.
    labels = sorted(named, key=lambda label: (not label.isdigit(), len(label), label))
    return {label: {"model": str(named[label])} for label in labels}


def member_name(series: str, label: str) -> str:
    return f"{series}@{label}"


def member_definitions(name: str, definition: Mapping[str, Any], series: Series) -> dict[str, dict[str, Any]]:
    """Return each member's definition as plain values, to be checked later. `series` is spelled out."""
    shared = {key: value for key, value in definition.items() if key not in ("series", "title")}
    members: dict[str, dict[str, Any]] = {}
    for label, changes in series.members.items():
        # A pin belongs to the weights that it stands beside.
        stale = [pin for source, pin in PINS.items() if source in changes and changes[source] != shared.get(source)]
        own = {key: value for key, value in shared.items() if key not in stale} | changes
        for other, theirs in members.items():
            if own | {"title": None} == theirs | {"title": None}:
                raise ValueError(f"{other} and {member_name(name, label)} are the same model with the same settings")
        title = f"{definition['title']} {label}" if definition.get("title") else None
        members[member_name(name, label)] = {"title": title} | own
    return members


class AnyEncoder(Section):
    title: str | None = None
    """Shown in figures; by default the encoder's name."""
    kind: str
    layers: Layers = [0]
    """This kind has only layer 0."""
    series: Series | None = None
    """Makes this one definition of several checkpoints, sizes or seeds."""


class _Network(AnyEncoder):
    random_seed: Index | None = None
    """If set, the weights are drawn at random from this seed."""


class _HubEncoder(_Network):
    model: str
    """A name on the Hugging Face hub, or a local folder."""
    revision: str | None = None
    """The hub's commit, branch or tag. Unset, it is resolved once for each `outdir`."""
    pooling: Literal["last", "first", "mean"] = "last"
    """Which of a word's pieces give its vector. In a left-to-right model only the last has seen the word."""
    trust_remote_code: bool = False
    """Lets the model's own Python code run."""


class Transformer(_HubEncoder):
    """The hidden states of a transformers model."""

    kind: Literal["transformers"]
    """The kind of encoder."""
    layers: Layers = "last"
    """The layers to probe. Layer 0 is the embedding layer; only the last has passed a model's final norm."""
    special_tokens: bool = True
    """Add whatever the tokenizer adds."""
    bos_token: Literal["auto"] | bool = "auto"
    """Put the beginning-of-sequence token first, unless it is there: always, never, or where a first word is scored."""
    pseudo_likelihood: Literal["word_l2r", "original"] = "word_l2r"
    """A masked model scores each piece under a mask. `word_l2r` masks the later pieces of its word too."""
    alignment: Literal["offsets", "token_position"] = "offsets"
    """`token_position` takes token n for word n, as the authors' code does. It is wrong after a split word."""
    precision: Precision = "float32"
    """As `training.precision`. Stores are always float32."""
    batch_size: Count | None = None
    """The most sentences in a batch; by default it depends on the device. Lower it if memory runs out."""
    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | None = None
    """Split the model over all visible GPUs, as transformers does. Changing it keeps the stores."""


class InputEmbeddings(_HubEncoder):
    """A transformers model's table of input embeddings: a context-free control."""

    kind: Literal["input_embeddings"]
    """The kind of encoder."""


class Elmo(_Network):
    """allennlp's ELMo, from a fresh LSTM state for every sentence."""

    kind: Literal["elmo"]
    """The kind of encoder."""
    options: str
    """The path or URL of the model's JSON file."""
    options_sha256: Checksum | None = None
    """The checksum that `options` must have."""
    weights: str
    """The path or URL of the model's HDF5 file."""
    weights_sha256: Checksum | None = None
    """The checksum that `weights` must have."""
    layers: Layers = "last"
    """The layers to probe: 0 is the character network, and 1 and 2 are the LSTMs."""
    batch_size: Count | None = None
    """The most sentences in a batch; by default 256. Lower it if memory runs out."""


class WordVectors(AnyEncoder):
    """A GloVe, word2vec or fastText text file."""

    kind: Literal["word_vectors"]
    """The kind of encoder."""
    path: str
    """The path or URL of the file: plain, `.gz`, `.bz2`, `.xz` or `.zip`."""
    sha256: Checksum | None = None
    """The checksum that the file must have."""
    member: str | None = None
    """The file to read in a zip of several."""
    lowercase: bool | None = None
    """Look words up in lower case only, or as written only. Unset: as written, then in lower case."""
    encoding: str = "utf-8"
    """The encoding of a file without a byte-order mark, such as `latin-1`."""


def _definition_of(kind: str) -> Any:
    """Return the class of a kind's definitions, which is made from its registration if none is declared here."""
    for declared in (Transformer, InputEmbeddings, Elmo, WordVectors):
        if declared.model_fields["kind"].annotation == Literal[kind]:
            return declared
    keys = {"kind": (Literal[kind], ..., "The kind of encoder."), **ENCODER_KINDS[kind].settings}
    fields: Any = {key: (type_, Field(default, description=text)) for key, (type_, default, text) in keys.items()}
    return create_model(kind, __base__=AnyEncoder, **fields)


if TYPE_CHECKING:
    EncoderDefinition = AnyEncoder
else:
    EncoderDefinition = Annotated[Union[tuple(map(_definition_of, ENCODER_KINDS))], Field(discriminator="kind")]  # noqa: UP007


def inherited_settings(name: str, default: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Return what still holds of a default definition once the user has changed part of it."""
    if own.get("kind", default["kind"]) != default["kind"]:
        return {}
    kept = dict(default)
    for source, pin in PINS.items():
        file = PurePosixPath(str(own.get(source))).name
        # A file of the same name is a local copy, and must match the checksum.
        is_copy = source != "model" and file == PurePosixPath(default.get(source, "")).name
        if source in own and own[source] != default.get(source) and not is_copy:
            kept.pop(pin, None)
            kept.pop("member", None)
            if source == "model":
                kept.pop("layers", None)
            # Other weights must not pass under the real model's title.
            if "title" in default:
                kept["title"] = f"{name} ({file})"
    if own.get("member", default.get("member")) != default.get("member"):
        kept["title"] = f"{name} ({own['member']})"
    if own.get("random_seed") is not None and "title" in kept:
        kept["title"] += ", random weights"
    return kept
