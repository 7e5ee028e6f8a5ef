"""A folder in which the real workflow runs, as a user would run it."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml

from neighborprobe.storage.files import ROOT
from quick_conda import path_with_quick_conda


class Study:
    def __init__(self, folder, checkout=ROOT, **settings):
        if not shutil.which("snakemake"):
            pytest.skip("needs Snakemake and conda: run ./test")
        folder.mkdir(exist_ok=True)
        self.folder, self.checkout, self.out = folder, checkout, folder / "results"
        self.settings = {"runs": 2, "sentences": {"train": 60, "test": 40}, "device": "cpu"} | settings

    def start(self, *arguments, wrapper=(), variables=None, **changes):
        self.settings |= changes
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.settings))
        command = ["snakemake", *arguments, "--snakefile", self.checkout / "Snakefile", "--configfile", "study.yaml"]
        # Downloads from the tests' own servers stay out of the user's cache.
        usual = {"NEIGHBORPROBE_CACHE": str(self.folder / "cache"), "PATH": path_with_quick_conda()}
        return subprocess.Popen(
            [*wrapper, *command],
            cwd=self.folder,
            env=os.environ | usual | (variables or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, succeeds=True, **changes):
        process = self.start(*arguments, **changes)
        output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        return output

    def stored(self):
        """When each store and run file was written."""
        paths = [*self.out.glob("embeddings/**/*.h5"), *self.out.glob("probes/**/*.json")]
        return {str(path.relative_to(self.out)): path.stat().st_mtime_ns for path in paths}

    def rewritten(self, before):
        return {name for name, time in self.stored().items() if before.get(name) != time}

    def snapshot(self):
        return {path: path.stat().st_mtime_ns for path in [self.out, *self.out.rglob("*")]}

    def summary(self):
        return pd.read_csv(self.out / "summary.tsv", sep="\t")


def copy_checkout(checkout):
    """The workflow, for a test to edit."""
    for part in ("rules", "envs", "profiles", "resources", "workflow"):
        shutil.copytree(ROOT / part, checkout / part)
    for part in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / part, checkout)
    return checkout


def write_vectors(path, seed=0):
    """Random vectors for the lexicon, whose first number says whether the word is a plural."""
    tables = [pd.read_csv(table, sep="\t", keep_default_na=False) for table in ROOT.glob("resources/lexicon/*.tsv")]
    words = sorted({"the", "that", "yesterday", "here"}.union(*(set(table.values.flat) for table in tables)) - {""})
    plurals = {word for table in tables for word in table.get("plural", [])}
    rng = np.random.default_rng(seed)
    lines = [
        f"{word} {9 * (word in plurals)} " + " ".join(map(str, rng.random(3))) for word in words if " " not in word
    ]
    path.write_text("\n".join(lines) + "\n")
    return {"kind": "word_vectors", "path": str(path)}
