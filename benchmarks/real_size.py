"""Figures 1 to 5 from all four encoders at their real size, and then each encoder's speed and memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.stand_ins import ELMO_OPTIONS, write_elmo_weights, write_word_vectors
from loopback import serve
from neighborprobe.config import load_config
from neighborprobe.stimuli.lexicon import load_lexicon
from neighborprobe.stimuli.templates import generate_sentences
from neighborprobe.storage.files import PACKAGE, ROOT, file_digest, read_json, write_json
from neighborprobe.storage.sentences import write_sentences

FOLDER = ROOT / "results/real-size"
# One for each figure.
TASKS = ["subject_number", "object_gender", "verb_tense", "distance_subject_animacy", "identity_subject"]
TIMED_TASKS = {"short": "subject_gender", "distance": "distance_subject_gender"}
# A network's rate is steady after a few batches. Word vectors cost one pass over their file, whatever the task's size.
TIMED_SENTENCES = {"bert": 512, "gpt": 512, "elmo": 512, "glove": 5000}


def make_stand_ins(site: Path) -> None:
    write_json(site / "options.json", ELMO_OPTIONS)
    for name, write in (("weights.hdf5", write_elmo_weights), ("vectors.zip", write_word_vectors)):
        if not (site / name).exists():
            write(site / name)


def settings(site: Path, address: str) -> dict[str, Any]:
    def served(key: str, pin: str, name: str) -> dict[str, str]:
        return {key: f"{address}/{name}", pin: file_digest(site / name)}

    return {
        "outdir": str(FOLDER / "run"),
        "device": "cpu",
        "runs": 1,
        "tasks": TASKS,
        "sentences": {"train": 60, "test": 30},
        "encoder_definitions": {
            "elmo": {"title": "ELMo's shape, random"}
            | served("options", "options_sha256", "options.json")
            | served("weights", "weights_sha256", "weights.hdf5"),
            "glove": {"title": "GloVe's shape, random"} | served("path", "sha256", "vectors.zip"),
        },
    }


def snakemake(*arguments: str | Path) -> None:
    # The downloads stay out of the user's cache. The environments have their own variable.
    variables = os.environ | {"NEIGHBORPROBE_CACHE": str(FOLDER / "cache"), "PYTHONPATH": str(PACKAGE.parent)}
    subprocess.run(["snakemake", "--use-conda", *arguments], cwd=ROOT, env=variables, stdout=sys.stderr, check=True)


def time_encoders(experiment: dict[str, Any]) -> dict[str, dict[str, float]]:
    config = load_config({"encoder_definitions": experiment["encoder_definitions"]})
    tables = {length: str(FOLDER / f"timing/{task}.tsv") for length, task in TIMED_TASKS.items()}
    for length, task in TIMED_TASKS.items():
        recipe = config.recipe(task)
        write_sentences(generate_sentences(recipe, load_lexicon(config.lexicon, [recipe])), tables[length])
    encoders = {
        name: config.encoder_definitions[name].model_dump()
        | read_json(FOLDER / f"run/receipts/weights/{name}.json")["paths"]
        for name in TIMED_SENTENCES
    }
    plan = FOLDER / "timing/plan.json"
    write_json(plan, {"folder": str(plan.parent), "tables": tables, "encoders": encoders, "counts": TIMED_SENTENCES})
    snakemake("--snakefile=benchmarks/time_encoders.smk", "--cores=1", "--forceall", "--configfile", plan)
    return {name: read_json(plan.with_name(f"{name}.json")) for name in encoders}


def format_report(timings: dict[str, dict[str, float]]) -> str:
    lines = [
        "| encoder | imports and loading | short sentences a second | distance sentences a second | peak memory |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, row in timings.items():
        lines.append(
            f"| {name} | {row['loading']:.1f} s | {row['short']:,.0f} | {row['distance']:,.0f} "
            f"| {row['megabytes']:,.0f} MB |"
        )
    return "\n".join([*lines, "", "This is processor time on one core, in float32.", ""])


def benchmark_real_size() -> dict[str, dict[str, float]]:
    for made_before in ("run", "cache"):
        shutil.rmtree(FOLDER / made_before, ignore_errors=True)
    make_stand_ins(FOLDER / "site")
    with serve(FOLDER / "site") as address:
        experiment = settings(FOLDER / "site", address)
        write_json(FOLDER / "config.json", experiment)
        snakemake("--cores=8", "--configfile", FOLDER / "config.json")
    return time_encoders(experiment)


if __name__ == "__main__":
    print(f"{format_report(benchmark_real_size())}\nThe figures are in {FOLDER / 'run'}.")
