"""The sentences about the comparisons that a config names, and about the replication."""

from collections import Counter
from collections.abc import Collection, Iterator

import pandas as pd

from neighborprobe.analysis.intervals import LEVEL
from neighborprobe.analysis.results import Results
from neighborprobe.report.model_findings import EFFECT_CAUTION
from neighborprobe.report.names import condition_name, encoder_name, position_name, task_titles
from neighborprobe.report.tables import failed_rows
from neighborprobe.report.wording import capitalized, counted, distinct, listed, part_of, quoted, with_interval

# What each table of comparisons compares.
COMPARED = {
    "comparisons": "probe accuracy",
    "behavior_comparisons": "the model's own accuracy",
    "intervention_comparisons": "the effect",
}
PROTOCOLS = {"corrected": "With the corrected protocol", "as_released": "With the authors' settings"}
# An accuracy within so many points of the published one is counted as close to it.
CLOSE = 5
CLAIM_VERDICTS = {"holds": "hold", "fails": "fail", "undecided": "are undecided"}


def describe_comparisons(results: Results, failed_tasks: Collection[str]) -> Iterator[str]:
    """Say for each comparison in how many cells it shows a difference, and how large that is."""
    for name, measure in COMPARED.items():
        if name not in results.tables:
            continue
        for (factor, *values), rows in results.tables[name].groupby(["factor", "first", "second"], sort=False):
            first, second = (_side_name(results, factor, str(value)) for value in values)
            measured = rows.dropna(subset="difference")
            if rows.p_holm.isna().all():
                reason = f": {rows.note.iloc[0]}" if pd.notna(rows.note.iloc[0]) else ""
                text = f"A difference in {measure} between {first} and {second} cannot be tested{reason}."
            else:
                text = _outcome(rows.dropna(subset="p_holm"), measure, first, second)
            if len(measured):
                text = " ".join(
                    [text, _largest(results, name, measured), *_cautions(results, name, rows, failed_tasks)]
                )
            yield text


def _side_name(results: Results, factor: str, value: str) -> str:
    match factor:
        case "encoder":
            return encoder_name(results, value)
        case "task":
            return quoted(task_titles(results).get(value, value))
        case "condition":
            return condition_name(results, value)
        case "position":
            return position_name(results, value)
    return f"{factor} {value}"


def _outcome(rows: pd.DataFrame, measure: str, first: str, second: str) -> str:
    differences = rows.difference[rows.p_holm < LEVEL]
    corrected = ", after Holm's correction" if len(rows) > 1 else ""
    if differences.empty:
        where = f" in any of {len(rows):,} comparisons" if len(rows) > 1 else ""
        return f"No difference in {measure} is shown between {first} and {second}{where}{corrected}."
    (side, count), *others = Counter("higher" if each > 0 else "lower" for each in differences).most_common()
    text = f"{capitalized(measure)} is {side} for {first} than for {second}"
    if len(rows) > 1:
        text += f" in {part_of(count, len(rows), 'comparison')}"
    return "".join([text, *(f", and {side} in {count:,}" for side, count in others), corrected, "."])


def _largest(results: Results, name: str, rows: pd.DataFrame) -> str:
    """Give the largest difference among those that are shown or, if none is, among all."""
    shown = rows[rows.p_holm < LEVEL]
    row = rows.loc[(shown if len(shown) else rows).difference.abs().idxmax()]
    unit, decimals = " points", 0
    if name == "intervention_comparisons":
        unit, decimals = f" {results.config.interventions.score_name}", 2
    difference = with_interval(row.difference, row.word_ci_low, row.word_ci_high, unit, decimals)
    return f"The {'largest ' if len(rows) > 1 else ''}difference is {difference}."


def _cautions(results: Results, name: str, rows: pd.DataFrame, failed_tasks: Collection[str]) -> Iterator[str]:
    tasks = distinct(task for sides in rows.task.dropna() for task in sides.split(" - "))
    if name == "comparisons":
        if failed := [task for task in failed_tasks if task in tasks]:
            yield f"Caution: {counted(len(failed), 'task')} among these failed a check."
        if any(results.task(task).real_text for task in tasks):
            yield "Where a task has no minimal pairs, this compares accuracies and not gains."
    elif name == "behavior_comparisons" and (unscored := rows.unscored[rows.difference.notna()]).any():
        most = counted(int(unscored.max()), "unscored row")
        yield f"Each leaves out up to {most}." if len(unscored) > 1 else f"It leaves out {most}."
    elif name == "intervention_comparisons" and failed_rows(results, "intervention_controls").task.isin(tasks).any():
        yield EFFECT_CAUTION


def describe_replication(results: Results) -> Iterator[str]:
    """Say how close the accuracies are to the published ones, and how the paper's claims fare."""
    if not results.config.release:
        return
    both = results.tables["comparison"].dropna(subset=["published", "accuracy"])
    for protocol, rows in both.groupby("protocol", sort=False):
        gaps = (rows.accuracy - rows.published).abs()
        yield (
            f"{PROTOCOLS[protocol]}, accuracy is within {CLOSE} points of the published one in "
            f"{part_of((gaps <= CLOSE).sum(), len(gaps), 'cell')}, and {gaps.mean():.1f} points from it on average."
        )
    claims = results.tables["claims"].query("source == 'corrected'")
    if judged := Counter(claims.verdict[claims.verdict.isin(CLAIM_VERDICTS)]):
        counts = listed(f"{judged[verdict]:,} {text}" for verdict, text in CLAIM_VERDICTS.items())
        yield (
            f"This run can test {judged.total():,} of the paper's {len(claims):,} claims, counted once for each "
            f"encoder. Of these, {counts}."
        )
