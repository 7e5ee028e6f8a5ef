"""The files and tables of docs/replication.md. As a program, it only judges the claims again."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.pages import PASSAGE, markdown_table, rewrite
from benchmarks.workflows import run_afresh
from neighborprobe.config import load_config
from neighborprobe.config.release import RESULT_TABLES, release_folder
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.replication import plot_comparison
from neighborprobe.figures.style import save_figure
from neighborprobe.replication.bounds import Bounded, highest, lowest
from neighborprobe.replication.claim_kinds import ALL, Read
from neighborprobe.replication.claims import AFTER_SUBJECT, NOUN, OFF_SUBJECT, VERB
from neighborprobe.replication.comparison import KEY, is_filtered, read_published
from neighborprobe.replication.verdicts import Reader, judge_claims
from neighborprobe.storage.files import ROOT, write_json
from neighborprobe.storage.tables import read_results, write_table

TITLES, CONTEXTS = {"bert": "BERT", "gpt": "GPT"}, {"bert": "both", "gpt": "left"}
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


def replicate(outdir: Path, release: Path | None, as_released: bool) -> pd.DataFrame:
    """Returns the authors' published accuracies."""
    settings = yaml.safe_load((ROOT / "configs/replication.yaml").read_text(encoding="utf-8"))
    settings["release"] = str(release.resolve()) if release else settings["release"]
    key, value = ("runs", 5) if as_released else ("cells", [])
    settings["replication"][key] = value
    write_json(config := outdir.with_suffix(".json"), settings)
    run_afresh(config, outdir)
    tables = (release_folder(settings["release"], str(outdir)) / name for name in RESULT_TABLES)
    return read_published(path for path in tables if path.exists())


def write_files(outdir: Path, published: pd.DataFrame, folder: Path) -> dict[str, pd.DataFrame]:
    """A protocol that was not run keeps its rows in `folder`. Returns the tables on which claims were judged."""
    fresh, earlier = (read_results(place / "comparison.tsv") for place in (outdir, folder))
    comparison = pd.concat([fresh, earlier[~earlier.protocol.isin(fresh.protocol)]], ignore_index=True)
    write_table(comparison, folder / "comparison.tsv")
    save_figure(plot_comparison(comparison, Appearance(TITLES)), outdir / "published.pdf", folder / "comparison.png")
    if (fresh.protocol == "as_released").any():
        shutil.copy(outdir / "ablation.tsv", folder)
    sources = dict(zip(SOURCES, (published, read_results(outdir / "summary.tsv"), _own_summaries()), strict=True))
    write_table(judge_claims(sources), folder / "claims.tsv")
    return sources


def _own_summaries() -> pd.DataFrame:
    return pd.concat(read_results(ROOT / path) for path in load_config({}).replication.own_summaries)


def rejudge(folder: Path, page: Path) -> None:
    """Judge the claims again after a change to resources/replication, and rewrite their tables on the page.

    Nothing is run: `folder`'s comparison.tsv has the corrected cells. The verdicts on the published numbers stay,
    since it has only those published cells that we ran too.
    """
    corrected = read_results(folder / "comparison.tsv").query("protocol == 'corrected'").assign(classifier="mlp1024")
    published = corrected[[*KEY, "classifier"]].assign(accuracy=corrected.published)
    sources = dict(zip(SOURCES, (published, corrected, _own_summaries()), strict=True))
    claims, earlier = judge_claims(sources), read_results(folder / "claims.tsv").query("source == 'published'")
    is_published = claims.source == "published"
    assert claims.claim[is_published].tolist() == earlier.claim.tolist(), "The claims differ. Run benchmarks/publish."
    claims.loc[is_published, ["verdict", "figures"]] = earlier[["verdict", "figures"]].to_numpy()
    claims.loc[is_published & claims.verdict.isin(VERDICTS[:3]), "interval"] = "none"
    write_table(claims, folder / "claims.tsv")
    found = PASSAGE.finditer(page.read_text(encoding="utf-8"))
    passages = {each[1]: "\n".join(each[0].splitlines()[1:-1]) for each in found}
    rewrite([page], passages | {"findings": format_findings(sources), "claims": format_claims(claims)})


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
    corrected, released = (comparison[comparison.protocol == name] for name in ("corrected", "as_released"))
    gaps = (corrected.accuracy - corrected.published).dropna()
    rows = (
        [
            f"{TITLES[row.encoder]}, {row.task}, {row.position}",
            *(f"{row.published:.1f}", f"{row.accuracy:.1f}"),
            row.dropped if is_filtered(row.task, row.position, CONTEXTS[row.encoder]) else "no filter",
            *(f"{row.unfiltered:.1f}", f"{row.corrected:.1f}"),
        ]
        for row in released.join(corrected.set_index(KEY).accuracy.rename("corrected"), on=KEY).itertuples()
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


def format_claims(claims: pd.DataFrame) -> str:
    counts = pd.crosstab(claims.source, claims.verdict).reindex(columns=VERDICTS, fill_value=0)
    return markdown_table(["source", *VERDICTS], ([shown, *counts.loc[name]] for name, shown in SOURCES.items()))


if __name__ == "__main__":
    rejudge(ROOT / "docs/results", ROOT / "docs/replication.md")
