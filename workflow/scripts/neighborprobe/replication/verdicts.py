"""Judge the paper's claims on tables of accuracies, for claims.tsv."""

from collections.abc import Mapping

import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.config import CLASSIFIERS
from neighborprobe.replication.bounds import Bounded, lowest
from neighborprobe.replication.claim_kinds import GAP, Claim
from neighborprobe.replication.claims import CLAIMS, CONTEXTUAL, GLOVE
from neighborprobe.replication.comparison import read_published
from neighborprobe.replication.protocols import published_tables
from neighborprobe.storage.tables import read_results

# Between two accuracies this high, there is no room for a difference.
CEILING = 100 - GAP
# Without intervals, a test that passes or fails by less than this many points is undecided.
MARGIN = 1
CELL = ["task", "encoder", "classifier", "position"]


class Reader:
    """Reads a summary table for the claims about one encoder. Of several layers, the deepest counts.

    Its arguments are the fields of `Accuracies`. A cell that the table lacks raises a KeyError.
    """

    def __init__(self, table: pd.DataFrame, encoder: str) -> None:
        table = table.sort_values("layer", kind="stable") if "layer" in table else table
        cells = table.drop_duplicates(CELL, keep="last").set_index(CELL)
        self.cells = cells.reindex(columns=["accuracy", "word_ci_low", "word_ci_high", "above_chance"]).to_dict("index")
        self.encoder = encoder

    def __call__(self, prefix: str, features: str, positions: str, other: str = "") -> Bounded:
        rows = self._rows(prefix, features, positions, other)
        return Bounded(*(rows[name].to_numpy(float) for name in ("accuracy", "word_ci_low", "word_ci_high")))

    def count_above_chance(self, prefix: str, features: str, positions: str, other: str = "") -> int:
        return int(self._rows(prefix, features, positions, other).above_chance.eq(True).sum())

    def _rows(self, prefix: str, features: str, positions: str, other: str) -> pd.DataFrame:
        name, classifier = (self.encoder, other) if other in CLASSIFIERS else (other or self.encoder, "mlp1024")
        tasks = [f"{prefix}_{feature}" for feature in features.split()]
        return pd.DataFrame([self.cells[task, name, classifier, at] for task in tasks for at in positions.split()])


def claims_table(results: Results) -> pd.DataFrame:
    """Judge the claims on the published numbers, on ours for the same sentences, and on ours for our own sentences."""
    sources = {
        "published": read_published(published_tables(results.config)),
        "corrected": results.table("summary"),
        "own sentences": pd.concat(map(read_results, results.config.replication.own_summaries)),
    }
    return judge_claims(sources)


def judge_claims(sources: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each claim, encoder and summary table. `interval` is "words" where one decided, or "none"."""
    readers = {name: {source: Reader(table, name) for source, table in sources.items()} for name in CONTEXTUAL + GLOVE}
    rows = []
    for claim in CLAIMS:
        for encoder in claim.encoders:
            for source, read in readers[encoder].items():
                try:
                    verdict, figures, interval = _judge(claim, read)
                except KeyError as missing:
                    verdict, figures, interval = "not run", f"needs {', '.join(missing.args[0])}", None
                rows.append((claim.section, claim.claim, encoder, source, verdict, figures, claim.test, interval))
    return pd.DataFrame(
        rows, columns=["section", "claim", "encoder", "source", "verdict", "figures", "test", "interval"]
    )


def _judge(claim: Claim, read: Reader) -> tuple[str, str, str | None]:
    """Return a claim's verdict, its figures as text, and the interval by which it was judged."""
    first, second = claim.figures(read)
    if claim.sides and lowest(*(sides := claim.sides(read))).value >= CEILING:
        return "not testable here", f"at the ceiling: {', '.join(f'{side.value.item():.1f}' for side in sides)}", None
    figures, lead = f"{first} against {second}", first - second
    if claim.at_chance and (count := read.count_above_chance(*claim.at_chance)):
        return "fails", f"{figures}; cells above chance: {count}", "words"
    low, high = (lead.low, lead.high) if lead.has_interval else (lead.value - MARGIN, lead.value + MARGIN)
    verdict = "undecided"
    if low > 0:
        verdict = "holds"
    elif high < 0:
        verdict = "fails"
    return verdict, figures, "words" if lead.has_interval else "none"
