"""Judge the paper's claims on summary tables."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from neighborprobe.config import CLASSIFIERS
from neighborprobe.replication.claims import CEILING, CLAIMS, Claim, Read

# A test that passes or fails by less than this many points is undecided.
MARGIN = 1
Accuracies = dict[tuple[str, str, str, str], float]


def judge_claims(sources: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each claim, encoder and source. Of several layers, the deepest counts."""
    accuracies = {name: _accuracies(table) for name, table in sources.items()}
    rows = []
    for claim in CLAIMS:
        for encoder in claim.encoders:
            for source, known in accuracies.items():
                try:
                    verdict, figures = _judge(claim, partial(_read, known, encoder))
                except KeyError as missing:
                    verdict, figures = "not run", f"needs {', '.join(missing.args[0])}"
                rows.append((claim.section, claim.claim, encoder, source, verdict, figures, claim.test))
    return pd.DataFrame(rows, columns=["section", "claim", "encoder", "source", "verdict", "figures", "test"])


def reader(table: pd.DataFrame, encoder: str) -> Read:
    return partial(_read, _accuracies(table), encoder)


def _accuracies(table: pd.DataFrame) -> Accuracies:
    table = table.sort_values("layer", kind="stable") if "layer" in table else table
    return table.set_index(["task", "encoder", "classifier", "position"]).accuracy.to_dict()


def _judge(claim: Claim, read: Read) -> tuple[str, str]:
    high, low = claim.figures(read)
    if claim.sides and min(sides := claim.sides(read)) >= CEILING:
        return "not testable here", f"at the ceiling: {', '.join(f'{side:.1f}' for side in sides)}"
    verdict = "undecided" if abs(high - low) < MARGIN else "holds" if high > low else "fails"
    return verdict, f"{high:.1f} against {low:.1f}"


def _read(known: Accuracies, encoder: str, prefix: str, features: str, positions: str, other: str = "") -> np.ndarray:
    encoder, classifier = (encoder, other) if other in CLASSIFIERS else (other or encoder, "mlp1024")
    return np.array(
        [known[f"{prefix}_{f}", encoder, classifier, p] for f in features.split() for p in positions.split()]
    )
