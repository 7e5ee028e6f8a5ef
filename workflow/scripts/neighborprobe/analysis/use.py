"""Set what a probe can read beside what the model uses."""

from collections.abc import Mapping

import pandas as pd

from neighborprobe.analysis.stats import majority_share
from neighborprobe.analysis.units import Task
from neighborprobe.formats.effects import MEANS_LITTLE

CELL = ["task", "encoder", "layer", "position"]
# In order of preference: the method by which a cell counts as used. Controls never decide. Nor does `das`, which
# can find a direction for a feature that the model lacks.
DECIDING = ("whole", "mean", "probe", "erase")
ERASURES = ("erase", "erase_random")
# Of a full effect. With enough sentences any trace is significant, so an effect must also have this size.
SMALLEST_SHARE = 0.1


def full_effect(effects: pd.DataFrame) -> pd.Series:
    """A full swap reverses the model's preference, and a full erasure removes it."""
    return effects.log_odds * effects.method.map(lambda method: 1 if method in ERASURES else 2)


def judge_use(
    summary: pd.DataFrame, effects: pd.DataFrame, controls: pd.DataFrame, tasks: Mapping[str, Task]
) -> pd.DataFrame:
    """`summary` must have intervals over words. A verdict that cannot be given is empty, and `note` says why."""
    method = next((name for name in DECIDING if (effects.method == name).any()), None)
    deciding = effects[effects.method == method]
    full = full_effect(deciding)
    deciding = deciding.assign(share=deciding.effect / full.where(full > 0))
    table = summary[[*CELL, "classifier", "accuracy", "word_ci_low"]].merge(
        deciding[[*CELL, "method", "effect", "ci_low", "share", "note"]], on=CELL, how="left"
    )
    failed = controls[~controls.passed.astype(bool)]
    has_failed = table.set_index(["task", "encoder"]).index.isin(list(zip(failed.task, failed.encoder, strict=True)))
    if method is None:
        table["note"] = f"A verdict needs one of these methods: {', '.join(DECIDING)}."
    notes = table.note.astype("string").mask(has_failed, "A control failed: see checks/interventions.tsv.")
    is_doubtful = has_failed | notes.fillna("").str.contains(MEANS_LITTLE, regex=False).astype(bool)
    chance = table.task.map({name: majority_share(task.test_labels) for name, task in tasks.items()})
    readable = (table.word_ci_low > chance).astype("boolean").mask(table.word_ci_low.isna())
    is_used = (table.ci_low > 0) & (table.share >= SMALLEST_SHARE)
    used = is_used.astype("boolean").mask(table.ci_low.isna() | table.share.isna() | is_doubtful)
    table = table.assign(readable=readable, share=100 * table.share, used=used, note=notes)
    return table[[*CELL, "classifier", "accuracy", "readable", "method", "effect", "share", "used", "note"]]
