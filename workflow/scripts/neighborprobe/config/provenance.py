"""Digests of the code behind each stage, because Snakemake does not see a change in an imported module."""

from functools import cache
from pathlib import Path

from neighborprobe.config.loading import ROOT
from neighborprobe.files import file_digest, fingerprint

PACKAGE = Path(__file__).resolve().parents[1]
_EMBEDDING = ["embedding.py", "sentences.py", "store.py", "encoders/__init__.py"]
_TRANSFORMERS = [
    "encoders/transformer.py",
    "encoders/pieces.py",
    "encoders/batching.py",
    "encoders/network.py",
]

# For each stage: the environment that it runs in, and the modules that decide its result.
STAGES = {
    "generation": ("tables", ["lexicon.py", "tables.py", "sentences.py", "stimuli/[!d]*.py"]),
    "datasets": ("tables", ["tables.py", "sentences.py", "stimuli/datasets.py", "stimuli/families.py"]),
    "transformers": ("torch", [*_EMBEDDING, *_TRANSFORMERS, "hardware.py"]),
    "input_embeddings": ("torch", [*_EMBEDDING, *_TRANSFORMERS]),
    "elmo": ("elmo", [*_EMBEDDING, "encoders/elmo.py"]),
    "word_vectors": ("tables", [*_EMBEDDING, "encoders/word_vectors.py"]),
    "probing": ("torch", ["probing.py", "runs.py", "hardware.py", "probe/*.py"]),
    "summary": ("tables", ["results.py", "stats.py", "runs.py", "analysis/*.py", "stimuli/families.py"]),
    "measures": (
        "torch",
        ["probing.py", "hardware.py", "probe/*.py", "analysis/measur*.py", "analysis/units.py", "stimuli/families.py"],
    ),
    "replication": ("tables", ["replication/*.py"]),
    "report": ("tables", ["report/*.*"]),
    "figures": ("tables", ["results.py", "stats.py", "figures/*.py"]),
}


@cache
def code_digest(stage: str) -> str:
    environment, patterns = STAGES[stage]
    modules = [path for pattern in [*patterns, "files.py"] for path in sorted(PACKAGE.glob(pattern))]
    return fingerprint([file_digest(path) for path in [*modules, *sorted(ROOT.glob(f"envs/{environment}.*"))]])


def environment_file(stage: str, cuda: bool = False) -> str:
    name = STAGES[stage][0]
    twin = ROOT / f"envs/{name}-cuda.yaml"
    return str(twin if cuda and twin.exists() else ROOT / f"envs/{name}.yaml")
