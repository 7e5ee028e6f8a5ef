"""The config's `analysis` section."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model, model_validator

from neighborprobe.config.fields import Count, Index, Name, OneOrTwo, Section, Selection
from neighborprobe.registry import MEASURES


class Comparison(Section):
    """A key takes two values, the first side's and the second's, or one value, which keeps the comparison to it."""

    task: OneOrTwo[Name] | None = None
    """Selected tasks."""
    condition: OneOrTwo[str] | None = None
    """Templates of a task, or values of its `condition` column."""
    encoder: OneOrTwo[Name] | None = None
    """Encoders or baselines. Without `layer`, two are each taken at the deepest layer probed."""
    layer: OneOrTwo[Index] | None = None
    """Layers. Behavior has none, and passes over this key."""
    classifier: OneOrTwo[Name] | None = None
    """Classifiers. The comparison is then of probes only."""
    position: OneOrTwo[Name] | None = None
    """Positions. Behavior has none, and passes over this key."""
    method: OneOrTwo[Name] | None = None
    """Methods of intervention. The comparison is then of effects only."""

    @model_validator(mode="after")
    def check(self) -> "Comparison":
        if not any(len(values) == 2 for values in self.levels.values()):
            raise ValueError("give at least one key two values, as in {encoder: [bert, gpt]}")
        return self

    @property
    def levels(self) -> dict[str, list[Any]]:
        return {key: list(values) for key, values in self.model_dump(exclude_none=True).items()}


class Transfer(Section):
    train: Name
    """The task whose probes are taken."""
    test: Selection[Name]
    """The tasks on whose test sentences they are scored, at the positions of the same name."""
    labels: dict[str, str] = {}
    """What those tasks call the labels of `train`, as in `{singular: Sing, plural: Plur}`."""

    @model_validator(mode="after")
    def check(self) -> "Transfer":
        if self.train in self.test:
            raise ValueError(f"'{self.train}' is under both `train` and `test`. Its own accuracy is in summary.tsv")
        return self


class _DeclaredAnalysis(Section):
    word_intervals: bool
    """Intervals over test words, as `word_ci_low` and `word_ci_high` in `summary.tsv`."""
    folds: Annotated[Count, Field(ge=2)] | None
    """Gives every task this many folds, even one with a split of your own, and the study at least as many `runs`.
    `folds.tsv` then has the worst and the best fold."""
    comparisons: list[Comparison]
    """Differences with intervals and p-values, such as `[{encoder: [bert, gpt]}]`, in `comparisons.tsv`, and for
    behavior and effects in `behavior_comparisons.tsv` and `intervention_comparisons.tsv`."""
    chance_test: bool
    """Each cell's p against chance, corrected for the number of cells, in `chance.tsv`. It changes no verdict."""
    conditions: bool
    """Accuracy for each template, or each value of a dataset's `condition` column, in `conditions.tsv`."""
    baselines: list[Literal["majority", "random_weights", "layer0", "context_free"]]
    """What to set beside each encoder, in `baselines.tsv`. `context_free` also gives every task the `gain` that real
    text always has."""
    transfer: list[Transfer] = []
    """The probes of one task, scored on others, in `transfer.tsv`."""
    runs: Count
    """Probes for each control task and coding block."""

    @property
    def measures(self) -> dict[str, dict[str, Any]]:
        """The settings of each chosen measure that trains probes of its own."""
        return {name: {"measure": name, "runs": self.runs} for name in MEASURES if getattr(self, name)}


if TYPE_CHECKING:
    Analysis = _DeclaredAnalysis
else:
    _switches = {
        name: (bool, Field(False, description=measure.description))
        for name, measure in MEASURES.items()
        if name not in _DeclaredAnalysis.model_fields
    }
    Analysis = create_model("Analysis", __base__=_DeclaredAnalysis, __module__=__name__, **_switches)
