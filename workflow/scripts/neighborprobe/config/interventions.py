"""The config's `interventions` section, and the table of methods."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from neighborprobe.config.fields import Count, Name, Section, Selection, Subset, unknown_name_message
from neighborprobe.errors import InputError

RESIDUAL = "residual"
# What the figures and the report call each site of `encoders.hooked_model`.
SITE_NAMES = {RESIDUAL: "the residual stream", "attention": "attention's output", "mlp": "the MLP's output"}


class Method(NamedTuple):
    """A method of intervention. See "Extensions" in docs/development.md."""

    # The function that fits it, as "module:name". It is like those of interventions/methods.py.
    code: str
    # A swap takes something from the row's pair. Any other method is an erasure, which needs no pair.
    swaps: bool
    # What it needs of a task: two labels or more, or training rows as well.
    needs: Literal["nothing", "labels", "training"]
    # Ends the report's sentence "The vector was ...". It may name settings, as in {probe_c}.
    description: str
    # Of the methods that are defined for a task and model, the one with the lowest number gives use.tsv its verdicts.
    # Controls have none, and never decide. Nor does `das`, which can find a direction for a feature that is not there.
    precedence: int | None = None
    # A method that is the control of another comes with that one, and cannot be chosen alone.
    control_of: str | None = None


METHODS = {
    "whole": Method(
        "interventions.methods:swap_whole",
        swaps=True,
        needs="nothing",
        description="swapped for that of the paired sentence",
        precedence=1,
    ),
    "mean": Method(
        "interventions.methods:swap_means",
        swaps=True,
        needs="training",
        description="swapped along the difference of the labels' means",
        precedence=2,
    ),
    "probe": Method(
        "interventions.methods:swap_probe",
        swaps=True,
        needs="training",
        description="swapped along the weights of a logistic regression with C = {probe_c:g}",
        precedence=3,
    ),
    "das": Method(
        "interventions.methods:swap_das",
        swaps=True,
        needs="training",
        description=(
            "swapped along a direction found by distributed alignment search in {das_steps:,} steps of "
            "{das_batch_size} sentences at a peak learning rate of {das_learning_rate:g}, beside a control with "
            "arbitrary answers"
        ),
    ),
    "das_control": Method(
        "interventions.methods:swap_das_control",
        swaps=True,
        needs="training",
        description="swapped along a direction that was trained on arbitrary answers",
        control_of="das",
    ),
    "random": Method(
        "interventions.methods:swap_random", swaps=True, needs="labels", description="swapped along a random direction"
    ),
    "erase": Method(
        "interventions.methods:erase",
        swaps=False,
        needs="training",
        description="cleared of the label by LEACE",
        precedence=4,
    ),
    "erase_random": Method(
        "interventions.methods:erase_random",
        swaps=False,
        needs="training",
        description="cleared of a random subspace of the rank that LEACE removes",
    ),
}

if TYPE_CHECKING:
    MethodName = str
    SiteName = str
else:
    MethodName = Literal[tuple(name for name, method in METHODS.items() if not method.control_of)]
    SiteName = Literal[tuple(SITE_NAMES)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class EffectKey(NamedTuple):
    """What one record of effects is of. Without a `group` of `together`, that is each position alone."""

    method: str
    layer: int
    site: str = RESIDUAL
    group: str | None = None

    @property
    def path(self) -> PurePosixPath:
        """Its file, within the folder of a task and encoder."""
        site = "" if self.site == RESIDUAL else self.site
        group = "" if self.group is None else f"together-{self.group}"
        return PurePosixPath(self.method, site, group, f"layer-{self.layer}.npz")


class Interventions(Section):
    methods: Subset[MethodName] = []
    """What replaces a word's vector, at an encoder's `layers`, or at all if those are just the last. `das` brings its
    control, `das_control`."""
    sites: Selection[SiteName] = [RESIDUAL]
    """Where a vector is replaced: in the residual stream, or in what a block's attention or MLP adds to it."""
    together: dict[Name, Selection[str]] = {}
    """Groups of positions that are changed at once, as in `{neighbors: [prep, other]}`. Each name is one more
    `position` of interventions.tsv, in the tasks that have all its positions."""
    probe_c: Positive = 1e-3
    """scikit-learn's `C` for the logistic regression of `probe`. Lower is a stronger penalty."""
    das_steps: Count = 100
    """The training steps of `das`, in each cell."""
    das_batch_size: Count = 4
    """The training sentences in each step of `das`."""
    das_learning_rate: Positive = 5e-3
    """The peak learning rate of `das`."""

    # What is measured of the model's answer: one of `interventions.questions.SCORES`. While there is only one, it is
    # no key of the config.
    score: ClassVar[str] = "log_odds"

    @property
    def is_in_log_odds(self) -> bool:
        """Whether effects are in log-odds. Only then is a full effect known, and with it a share and a verdict."""
        return self.score == "log_odds"

    @property
    def score_name(self) -> str:
        """What the figures and the report call the unit of an effect."""
        return "log-odds" if self.is_in_log_odds else self.score.replace("_", " ")

    def effect_keys(self, methods: Iterable[str], layers: Collection[int]) -> list[EffectKey]:
        """Return the records that some methods and their controls have in some layers. Layer 0 has no sublayers."""
        if RESIDUAL not in self.sites and not any(layers):
            raise InputError(
                f"Config: interventions.sites: `{self.sites[0]}` is part of a block, and layer 0 comes before the "
                "first. Add `residual`, or give the encoder other `layers`."
            )
        methods = with_controls(methods)
        return [
            EffectKey(method, layer, site, group)
            for site in self.sites
            for layer in layers
            if layer > 0 or site == RESIDUAL
            for method in methods
            for group in [None, *self.together]
        ]

    def check_groups(self, positions_by_task: Collection[Collection[str]]) -> None:
        """Refuse a group of `together` that has a position's name, or whose positions none of these tasks has."""
        known = dict.fromkeys(position for positions in positions_by_task for position in positions)
        for name, members in self.together.items():
            key = f"Config: interventions.together.{name}"
            if name in known:
                raise InputError(f"{key}: '{name}' is already a position. Give the group another name.")
            if unknown := [member for member in members if member not in known]:
                raise InputError(f"{key}: {unknown_name_message('position', unknown[0], known)}")
            if not any(name in self.for_task(positions).together for positions in positions_by_task):
                raise InputError(f"{key}: no task has all of {', '.join(members)}. Give each task a group of its own.")

    def for_task(self, positions: Collection[str]) -> "Interventions":
        """Return these settings without the groups for which a task lacks a position."""
        together = {name: members for name, members in self.together.items() if set(members) <= set(positions)}
        return self.model_copy(update={"together": together})

    def settings_of(self, name: str) -> dict[str, Any]:
        """Return the settings that a method's effects depend on.

        A key that starts with a method's name counts for that method and its control. Any other key counts for all.
        """
        own_prefix = f"{METHODS[name].control_of or name}_"
        prefixes = tuple(f"{method}_" for method in METHODS)
        settings = self.model_dump(exclude={"methods", "sites", "together"})
        return {
            key: value for key, value in settings.items() if key.startswith(own_prefix) or not key.startswith(prefixes)
        }


def deciding_methods(names: Iterable[str]) -> list[str]:
    """Return those of these methods that can decide whether a cell counts as used, in order of precedence."""
    precedence = {name: number for name in names if (number := METHODS[name].precedence) is not None}
    return sorted(precedence, key=precedence.__getitem__)


def with_controls(chosen: Iterable[str]) -> list[str]:
    """Return the methods that are reported when these are chosen."""
    names = []
    for name in chosen:
        names.append(name)
        names += [other for other, method in METHODS.items() if method.control_of == name]
    return list(dict.fromkeys(names))
