"""The authors' files: unpacking them, and reading their result tables under our names."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from neighborprobe.config.release import FILES, POSITIONS
from neighborprobe.errors import InputError
from neighborprobe.formats.files import whole_file

WORDS = dict(zip(("the_1", "lawyers", "questioned", "the_2", "judge"), POSITIONS, strict=True))
CLASSIFIERS = {"1024": "mlp1024", "20_20_20": "mlp20x3", "1024_1024_1024": "mlp1024x3"}
COLUMNS = ["task", "encoder", "classifier", "position", "accuracy"]


def unpack_release(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as source:
            # GitHub puts everything into one folder, named after the commit.
            members = {name.partition("/")[2]: name for name in source.namelist()}
            for file in FILES:
                with whole_file(folder / file) as partial:
                    partial.write_bytes(source.read(members[file]))
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{archive} is not the authors' whole repository ({error}). Set `release` to a folder."
        ) from None


def read_published(tables: Iterable[str | Path]) -> pd.DataFrame:
    parts = []
    for path in map(Path, tables):
        table = pd.read_csv(path, dtype={"Classifier": str})
        prefix = "distance_" * (path.stem == "distance_tasks")
        columns = (
            prefix + table.Target + "_" + table.Task if "Target" in table else "identity_" + table.Task,
            table.Encoder.str.lower(),
            table.Classifier.map(CLASSIFIERS),
            table["Probed Word"].map(WORDS),
            table.Accuracy,
        )
        parts.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)
