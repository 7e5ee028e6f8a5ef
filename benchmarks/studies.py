"""The studies that the docs show. Each function runs one, copies its pictures, and returns its tables as passages.

A study that was interrupted is taken up again, since its results stay in results/published.
"""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks import workflows
from benchmarks.pages import markdown_table
from neighborprobe import cli
from neighborprobe.config import PAPER_FIGURES
from neighborprobe.storage.files import ROOT, write_json
from neighborprobe.storage.tables import read_results

FOLDER, SHOWN, SUMMARIES = ROOT / "results/published", ROOT / "docs/results", ROOT / "resources/replication"
TITLES = {"bert": "BERT", "gpt": "GPT"}
# For each example, the docs' name of each picture, and its name in the example's results.
EXAMPLE_PICTURES = {
    "modern_models": {"modern_models": "figures/layers/subject_number"},
    "german_gender": {"noun_gender": "figures/noun_gender"},
    "attractors": {"transfer": "figures/conditions/transfer"},
    "use": {"use_agreement": "figures/use/agreement"},
    "routes": {"routes_example": "figures/routes/use_attractor"},
}


def settings_of(config: str) -> dict[str, Any]:
    """Read one of configs/, by its name."""
    settings: dict[str, Any] = yaml.safe_load((ROOT / f"configs/{config}.yaml").read_text(encoding="utf-8"))
    return settings


def run_config(config: str, folder: str | None = None, **changes: object) -> Path:
    """Run one of configs/, with some of its keys replaced, and return its results."""
    outdir = FOLDER / (folder or config)
    write_json(outdir.with_suffix(".json"), settings_of(config) | changes)
    workflows.run(outdir.with_suffix(".json"), outdir)
    return outdir


def run_example(name: str, data: Iterable[Path] = ()) -> Path:
    """Run an example in a folder of its own, as a user would, and return its results."""
    folder = FOLDER / "examples" / name
    shutil.copytree(cli.EXAMPLES / name, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results", ".*"))
    for path in data:
        shutil.copyfile(path, folder / path.name)
    workflows.run(folder / cli.STUDY, folder / "results", start=folder)
    return folder / "results"


def show(outdir: Path, pictures: Mapping[str, str]) -> None:
    for shown, source in pictures.items():
        shutil.copyfile(outdir / f"{source}.png", SHOWN / f"{shown}.png")


def benchmark_inputs(rule: str) -> Path:
    """Run the benchmarks' own config up to a rule, and return its results."""
    outdir = FOLDER / "benchmark"
    workflows.run(ROOT / "benchmarks/config.yaml", outdir, "--until", rule)
    return outdir


def experiment() -> dict[str, str]:
    outdir = FOLDER / "hub"
    timing = workflows.time_workflow(ROOT / "configs/hub.yaml", outdir)
    shutil.copyfile(outdir / "summary.tsv", SUMMARIES / "summary.tsv")
    show(outdir, {name: name for name in PAPER_FIGURES})
    return {"experiment": workflows.format_runs({"`./run --configfile configs/hub.yaml`": timing})}


def check_of_a_claim(config: str) -> dict[str, str]:
    shutil.copyfile(run_config(config) / "summary.tsv", SUMMARIES / f"{config}.tsv")
    return {}


def example(name: str) -> dict[str, str]:
    show(run_example(name), EXAMPLE_PICTURES[name])
    return {}


def use() -> dict[str, str]:
    outdir = run_config("use")
    show(outdir, {"use_subject_number": "figures/use/use_subject_number"})
    cells = read_results(outdir / "use.tsv")
    cells = cells[cells.readable.eq(True) & cells.same_as.isna()]
    targets = cells.task.str.extract("(object|verb)", expand=False).fillna("subject")
    is_target, is_blank = cells.position == targets, cells.position == "blank"
    places = {
        "the target word": is_target,
        "where the answer is read": is_blank,
        "the other words": ~is_target & ~is_blank,
    }
    columns = [(encoder, verdict) for encoder in TITLES for verdict in ("used", "unused", "undecided")]
    rows = (
        [place, *((is_there & (cells.encoder == name) & (cells.verdict == verdict)).sum() for name, verdict in columns)]
        for place, is_there in places.items()
    )
    return {"use": markdown_table(["", *(f"{TITLES[name]}: {verdict}" for name, verdict in columns)], rows)}


def erasure() -> dict[str, str]:
    cells = read_results(run_config("erasure") / "interventions.tsv")
    cells = cells[cells.position.isin(["subject", "blank"])].assign(lost=cells.accuracy_before - cells.accuracy_after)
    lost = cells[cells.method == "erase"].pivot_table("lost", ["position", "task"], "layer")
    rows = (
        [f"{title}, `{task}`", *(round(points) for points in lost.loc[(position, task)])]
        for position, title in {"subject": "the noun", "blank": "the masked verb"}.items()
        for task in cells.task.unique()
    )
    control = cells.lost[cells.method == "erase_random"].max()
    note = f"\nErasing a random axis costs at most {control:.1f} points in these cells.\n"
    return {"erasure": markdown_table(["layer", *map(str, lost.columns)], rows) + note}


def real_text(treebanks: Path) -> dict[str, str]:
    tasks = {"english_number": "the subject's number in English", "german_gender": "a noun's gender in German"}
    outdir = run_example("treebank", treebanks.glob("*.conllu"))
    show(outdir, {task: f"figures/gain/{task}" for task in tasks})
    cells = read_results(outdir / "summary.tsv").query("layer == 12").set_index(["task", "position"])
    words = {"verb": "the verb"} | {f"before{n}": f"{n} before" for n in (4, 3, 2, 1)}
    words |= {f"after{n}": f"{n} after" for n in (1, 2, 3, 4)}
    rows = [["chance", *(f"{cells.chance[task, 'verb']:.0f}" for task in tasks)]]
    rows += [[title, *(_with_gain(cells.loc[(task, word)]) for task in tasks)] for word, title in words.items()]
    return {"real_text": markdown_table(["word", *tasks.values()], rows)}


def _with_gain(cell: pd.Series | pd.DataFrame) -> str:
    gain = f"**{cell.gain:+.0f}**" if cell.has_gain else f"{cell.gain:+.0f}"
    return f"{cell.accuracy:.0f}, {gain} ({round(cell.gain_ci_low)} to {round(cell.gain_ci_high)})"
