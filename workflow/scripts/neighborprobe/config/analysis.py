"""The config's `analysis` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from neighborprobe.config.fields import Count, Index, Name, Section


class Comparison(Section):
    encoder: tuple[Name, Name] | None = None
    layer: tuple[Index, Index] | None = None
    position: tuple[Name, Name] | None = None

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


class Analysis(Section):
    word_intervals: bool
    folds: Annotated[Count, Field(ge=2)] | None
    comparisons: list[Comparison]
    chance_test: bool
    conditions: bool
    baselines: list[Literal["majority", "random_weights", "layer0"]]
    selectivity: bool
    description_length: bool
    runs: Count

    @property
    def measures(self) -> dict[str, dict[str, Any]]:
        """The settings of each chosen measure that trains probes of its own."""
        options: dict[str, dict[str, Any]] = {
            "folds": {"count": self.folds},
            "selectivity": {},
            "description_length": {},
        }
        return {
            name: {"measure": name, "runs": self.runs, **own} for name, own in options.items() if getattr(self, name)
        }
