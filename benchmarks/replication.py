"""The files and tables of docs/replication.md."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.pages import markdown_table
from benchmarks.studies import FOLDER, SHOWN, TITLES, run_config, settings_of
from neighborprobe.config import load_config
from neighborprobe.config.release import RESULT_TABLES
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.replication import plot_comparison
from neighborprobe.figures.style import save_figure
from neighborprobe.replication.bounds import Bounded, highest, lowest
from neighborprobe.replication.claim_kinds import ALL, Read
from neighborprobe.replication.claims import AFTER_SUBJECT, NOUN, OFF_SUBJECT, VERB
from neighborprobe.replication.comparison import KEY, is_filtered, read_published
from neighborprobe.replication.verdicts import Reader, judge_claims
from neighborprobe.storage.files import ROOT
from neighborprobe.storage.tables import read_results, write_table

RUNS_AS_RELEASED = 5
CONTEXTS = {"bert": "both", "gpt": "left"}
SOURCES = {"published": "published", "corrected": "corrected", "own sentences": "our sentences"}
VERDICTS = ["holds", "fails", "undecided", "not testable here", "not run"]
LATER = "verb det2 object"

# For each finding of the paper: its encoder, which figure stands for it, and that figure.
FINDINGS: dict[str, tuple[str, str, Callable[[Read], Bounded]]] = {
    "Subject number and animacy are in every word": (
        *("bert", "lowest cell"),
        lambda read: lowest(read("subject", "number animacy", ALL)),
    ),
    "Subject identity is far above chance in every word": (
        *("bert", "lowest cell"),
        lambda read: lowest(read("identity", "subject", ALL)),
    ),
    "Distance changes little": (
        *("bert", "mean change"),
        lambda read: abs(read("subject", NOUN, ALL) - read("distance_subject", NOUN, ALL)).mean(),
    ),
    "Verb features are weaker than noun features": (
        *("gpt", "gap"),
        lambda read: read("subject", NOUN, LATER).mean() - read("verb", VERB, LATER).mean(),
    ),
    "The object knows little of itself": ("gpt", "number", lambda read: read("object", "number", "object")),
    "The subject itself dips": ("gpt", "number", lambda read: read("subject", "number", "subject")),
    "Subject gender is at only about 75% on other words": (
        *("bert", "mean"),
        lambda read: read("subject", "gender", OFF_SUBJECT).mean(),
    ),
    "Identity is well below 100%": (
        *("gpt", "mean from the subject on"),
        lambda read: read("identity", "subject", AFTER_SUBJECT).mean(),
    ),
    "Causativity is the strongest verb feature": (
        *("bert", "lead over the best other"),
        lambda read: (
            read("verb", "causative", LATER).mean()
            - highest(*(read("verb", feature, LATER).mean() for feature in ("tense", "dynamic")))
        ),
    ),
}


def corrected(release: Path) -> dict[str, str]:
    return _replicate(release, "corrected", replication={"cells": []})


def as_released(release: Path) -> dict[str, str]:
    settings = settings_of("replication")["replication"]
    tasks = list(dict.fromkeys(task for _, task, _ in settings["cells"]))
    passages = _replicate(release, "as_released", tasks=tasks, replication=settings | {"runs": RUNS_AS_RELEASED})
    shutil.copyfile(FOLDER / "replication/ablation.tsv", SHOWN / "ablation.tsv")
    return passages | {"ablation": format_ablation(read_results(SHOWN / "ablation.tsv"))}


def _replicate(release: Path, protocol: str, **settings: Any) -> dict[str, str]:
    """Run the authors' sentences, and replace the rows of one protocol in the docs' table."""
    outdir = run_config("replication", release=str(release), **settings)
    fresh, earlier = (read_results(folder / "comparison.tsv") for folder in (outdir, SHOWN))
    comparison = pd.concat(
        [earlier[earlier.protocol != protocol], fresh[fresh.protocol == protocol]], ignore_index=True
    )
    write_table(comparison, SHOWN / "comparison.tsv")
    save_figure(plot_comparison(comparison, Appearance(TITLES)), FOLDER / "comparison.pdf", SHOWN / "comparison.png")
    return {"cells": format_cells(read_results(SHOWN / "comparison.tsv"))}


def claims(release: Path) -> dict[str, str]:
    """Judge the paper's claims on its own tables and on those that the other steps published."""
    published = read_published(release / name for name in RESULT_TABLES)
    ours = read_results(SHOWN / "comparison.tsv").query("protocol == 'corrected'").assign(classifier="mlp1024")
    own_sentences = pd.concat(read_results(ROOT / path) for path in load_config({}).replication.own_summaries)
    sources = dict(zip(SOURCES, (published, ours, own_sentences), strict=True))
    verdicts = judge_claims(sources)
    write_table(verdicts, SHOWN / "claims.tsv")
    return {"findings": format_findings(sources), "claims": format_claims(verdicts)}


def format_findings(sources: dict[str, pd.DataFrame]) -> str:
    rows = (
        [
            f"{finding} ({TITLES[encoder]}, {what})",
            *(str(figure(Reader(sources[name], encoder))) for name in SOURCES),
        ]
        for finding, (encoder, what, figure) in FINDINGS.items()
    )
    return markdown_table(["finding of the paper", *SOURCES.values()], rows)


def format_cells(comparison: pd.DataFrame) -> str:
    ours, released = (comparison[comparison.protocol == name] for name in ("corrected", "as_released"))
    gaps = (ours.accuracy - ours.published).dropna()
    rows = (
        [
            f"{TITLES[row.encoder]}, {row.task}, {row.position}",
            *(f"{row.published:.1f}", f"{row.accuracy:.1f}"),
            row.dropped if is_filtered(row.task, row.position, CONTEXTS[row.encoder]) else "no filter",
            *(f"{row.unfiltered:.1f}", f"{row.corrected:.1f}"),
        ]
        for row in released.join(ours.set_index(KEY).accuracy.rename("corrected"), on=KEY).itertuples()
    )
    return (
        f"Of {len(gaps)} corrected cells, {(gaps.abs() <= 5).sum()} are within 5 points of the published value, "
        f"{(gaps > 5).sum()} are higher and {(gaps < -5).sum()} lower.\n\n"
    ) + markdown_table(["cell", "published", "as released", "runs dropped", "with none dropped", "corrected"], rows)


def format_ablation(ablation: pd.DataFrame) -> str:
    cells = ablation.encoder.map(TITLES) + ", " + ablation.task + ", " + ablation.position
    changes = ablation.assign(cell=cells).pivot_table("change", "setting", "cell", sort=False)
    rows = ([f"`{setting}`", *(f"{change:+.1f}" for change in own)] for setting, own in changes.fillna(0).iterrows())
    return markdown_table(["setting", *changes.columns], rows)


def format_claims(verdicts: pd.DataFrame) -> str:
    counts = pd.crosstab(verdicts.source, verdicts.verdict).reindex(columns=VERDICTS, fill_value=0)
    return markdown_table(["source", *VERDICTS], ([shown, *counts.loc[name]] for name, shown in SOURCES.items()))
