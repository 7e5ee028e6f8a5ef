"""Judge the paper's claims on tables of accuracies, for claims.tsv."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from neighborprobe.analysis.results import Results
from neighborprobe.config import CLASSIFIERS
from neighborprobe.replication.claim_kinds import GAP, Claim, Read
from neighborprobe.replication.claims import CLAIMS, CONTEXTUAL, GLOVE
from neighborprobe.replication.comparison import read_published
from neighborprobe.replication.protocols import published_tables
from neighborprobe.storage.tables import read_results

# Between two accuracies this high, there is no room for a difference.
CEILING = 100 - GAP
# A test that passes or fails by less than this many points is undecided.
MARGIN = 1


def claims_table(results: Results) -> pd.DataFrame:
    """Judge the claims on the published numbers, on ours for the same sentences, and on ours for our own sentences."""
    sources = {
        "published": read_published(published_tables(results.config)),
        "corrected": results.table("summary"),
        "own sentences": pd.concat(map(read_results, results.config.replication.own_summaries)),
    }
    return judge_claims(sources)


def judge_claims(sources: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each claim, encoder and summary table. Of several layers, the deepest counts."""
    readers = {name: {source: reader(table, name) for source, table in sources.items()} for name in CONTEXTUAL + GLOVE}
    rows = []
    for claim in CLAIMS:
        for encoder in claim.encoders:
            for source, read in readers[encoder].items():
                try:
                    verdict, figures = _judge(claim, read)
                except KeyError as missing:
                    verdict, figures = "not run", f"needs {', '.join(missing.args[0])}"
                rows.append((claim.section, claim.claim, encoder, source, verdict, figures, claim.test))
    return pd.DataFrame(rows, columns=["section", "claim", "encoder", "source", "verdict", "figures", "test"])


def reader(table: pd.DataFrame, encoder: str) -> Read:
    """Return the function with which a claim about one encoder reads a summary table."""
    table = table.sort_values("layer", kind="stable") if "layer" in table else table
    known = table.set_index(["task", "encoder", "classifier", "position"]).accuracy.to_dict()

    def read(prefix: str, features: str, positions: str, other: str = "") -> np.ndarray:
        name, classifier = (encoder, other) if other in CLASSIFIERS else (other or encoder, "mlp1024")
        tasks = [f"{prefix}_{feature}" for feature in features.split()]
        return np.array([known[task, name, classifier, position] for task in tasks for position in positions.split()])

    return read


def _judge(claim: Claim, read: Read) -> tuple[str, str]:
    high, low = claim.figures(read)
    if claim.sides and min(sides := claim.sides(read)) >= CEILING:
        return "not testable here", f"at the ceiling: {', '.join(f'{side:.1f}' for side in sides)}"
    figures = f"{high:.1f} against {low:.1f}"
    if abs(high - low) < MARGIN:
        return "undecided", figures
    return "holds" if high > low else "fails", figures
