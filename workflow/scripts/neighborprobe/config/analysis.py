"""The config's `analysis` section."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model, model_validator

from neighborprobe.config.fields import Count, Index, Name, Section, Selection
from neighborprobe.extensions import MEASURES


class Comparison(Section):
    encoder: tuple[Name, Name] | None = None
    """Two encoders, each at the deepest layer probed."""
    layer: tuple[Index, Index] | None = None
    """Two layers."""
    position: tuple[Name, Name] | None = None
    """Two positions."""

    @model_validator(mode="after")
    def check(self) -> "Comparison":
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("a comparison names one of encoder, layer and position, with two values")
        return self

    @property
    def terms(self) -> tuple[str, Any, Any]:
        """The factor, and its first and second level."""
        ((factor, (first, second)),) = self.model_dump(exclude_none=True).items()
        return factor, first, second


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
    """A number of lemma folds, such as 5, for `folds.tsv`."""
    comparisons: list[Comparison]
    """Paired differences, such as `[{encoder: [bert, gpt]}]`, in `comparisons.tsv`."""
    chance_test: bool
    """A permutation test of each cell, in `chance.tsv`."""
    conditions: bool
    """Accuracy for each template, or each value of a dataset's `condition` column, in `conditions.tsv`."""
    baselines: list[Literal["majority", "random_weights", "layer0", "context_free"]]
    """What to set beside each encoder, in `baselines.tsv`. `context_free` also gives every task the `gain` that real
    text always has."""
    transfer: list[Transfer] = []
    """The probes of one task, scored on others, in `transfer.tsv`."""
    runs: Count
    """Probes for each fold, control task and coding block."""

    @property
    def measures(self) -> dict[str, dict[str, Any]]:
        """The settings of each chosen measure that trains probes of its own."""
        options: dict[str, dict[str, Any]] = {"folds": {"count": self.folds}}
        chosen = (name for name in MEASURES if getattr(self, name))
        return {name: {"measure": name, "runs": self.runs, **options.get(name, {})} for name in chosen}


if TYPE_CHECKING:
    Analysis = _DeclaredAnalysis
else:
    _switches = {
        name: (bool, Field(False, description=measure.description))
        for name, measure in MEASURES.items()
        if name not in _DeclaredAnalysis.model_fields
    }
    Analysis = create_model("Analysis", __base__=_DeclaredAnalysis, __module__=__name__, **_switches)
