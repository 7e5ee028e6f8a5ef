"""The config's `figure_settings` section."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from neighborprobe.config.fields import Section, Selection, Subset, unknown

# In inches, of an ACL page.
WIDTHS = {"one_column": 3.03, "two_columns": 6.3}


class FigureSettings(Section):
    interval: Literal["auto", "words", "runs"] = "auto"
    """The interval of accuracies. `auto` takes the one over runs in Figures 1 to 5, and over words in all others."""
    width: Literal["one_column", "two_columns"] | Annotated[float, Field(ge=2.5, le=20)] = "two_columns"
    """3.03 or 6.3 inches, as on an ACL page, or a number of inches. The type keeps its size."""
    format: Selection[Literal["pdf", "png", "svg"]] = ["pdf", "png"]
    """PDF and PNG are always written, because the report holds them. `svg` is written beside them."""
    layers: Literal["curves", "bars"] = "curves"
    """How an encoder's several layers are drawn."""
    titles: bool = True
    """`false` leaves out the headings, for a paper that has captions."""
    encoder_order: Subset[str] = []
    """The encoders that come first. The rest follow in the order of `encoders`."""
    encoder_names: dict[str, str] = {}
    """Names in place of the encoders' titles. Baselines, such as `bert+random`, can be named too."""
    condition_order: Subset[str] = []
    """The conditions that come first. The rest follow in the order of the test sentences."""
    condition_names: dict[str, str] = {}
    """Names in place of the conditions' own."""
    position_names: dict[str, str] = {}
    """Names in place of the positions' own."""

    @property
    def inches(self) -> float:
        return WIDTHS[self.width] if isinstance(self.width, str) else self.width

    def check_names(self, encoders: Iterable[str], positions: Iterable[str]) -> None:
        """Conditions are known only once the sentences have been read."""
        for key, kind, known in (
            ("encoder_order", "encoder", encoders := list(encoders)),
            ("encoder_names", "encoder", encoders),
            ("position_names", "position", list(positions)),
        ):
            for name in getattr(self, key):
                if name not in known:
                    raise ValueError(f"{key}: {unknown(kind, name, known)}")
