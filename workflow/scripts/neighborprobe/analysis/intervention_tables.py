"""The tables of the effects of interventions, and of what a model uses."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neighborprobe.analysis.behavior_tables import judge_behavior, notes_on_interval
from neighborprobe.analysis.comparisons import tabulate_comparisons
from neighborprobe.analysis.intervals import Estimate, Sample, effect_sample, estimate
from neighborprobe.analysis.task import Task
from neighborprobe.config.comparisons import Levels
from neighborprobe.config.interventions import METHODS, RESIDUAL, Interventions, deciding_methods
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Behavior, Control, Controls, Effects, Values
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.routes import RouteEffects
from neighborprobe.storage.sentences import Sentences

logger = logging.getLogger(__name__)

EFFECT_COLUMNS = [
    *("sentences", "effect", "ci_low", "ci_high", "flipped", "log_odds", "accuracy_before", "accuracy_after"),
    *("share", "share_ci_low", "share_ci_high", "verdict", "unaligned", "same_as", "note", "unscored"),
    "together",
]
USE_COLUMNS = [
    *("classifier", "accuracy", "readable", "method", "effect", "share", "share_ci_low", "share_ci_high"),
    *("verdict", "used", "unaligned", "same_as", "note", "unscored"),
]
USED, UNUSED, UNDECIDED, CANNOT_MATTER = "used", "unused", "undecided", "cannot_matter"
# Of a full effect. With enough sentences any trace is significant, so an effect must also have this size.
SMALLEST_SHARE = 0.1
# The search for a limit of a share's interval ends at a step of this size, or fails after so many steps.
SHARE_TOLERANCE, MOST_STEPS = 1e-4, 200


class EffectCell(NamedTuple):
    task: str
    encoder: str
    layer: int
    position: str
    method: str


# Effects


def list_effects(sentences: Sentences, records: Iterable[Effects]) -> pd.DataFrame:
    """Return a row for each tested sentence, layer, position, method and site. `row` counts the table's from 0."""
    rows = np.flatnonzero(sentences.tested)
    test = pd.DataFrame({"row": rows, "sentence": np.array(sentences.texts)[rows]})
    parts = [
        test.assign(
            layer=record.layer,
            position=position,
            method=record.method,
            site=record.site,
            log_odds=record.before,
            effect=effect,
        )
        for record in records
        for position, effect in zip(record.positions, record.effect.T, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


def tabulate_effects(
    name: str,
    task: Task,
    encoder: str,
    records: Iterable[Effects],
    behavior: Behavior,
    controls: Iterable[Controls | Effects],
    settings: Interventions,
) -> pd.DataFrame:
    """Return a row for each layer, position, method and site, with its share of a full effect and its verdict.

    `behavior` and the records that hold `controls` tell whether a verdict can be given.
    """
    log_odds = behavior.log_odds[task.tested]
    doubts = judge_behavior(name, task, log_odds).doubts
    if any(each.passed is False for record in controls for each in record.controls):
        doubts = [Reason.CONTROL_FAILED.note(), *doubts]
    if not settings.is_in_log_odds:
        doubts = [Reason.NOT_LOG_ODDS.note(score=settings.score_name), *doubts]
    for group in settings.together:
        if group not in settings.for_task(task.sentences.positions).together:
            logger.warning(f"{name} lacks a position of the group '{group}', which thus has no effects in it.")
    rows, warned, unscored = [], set(), int(np.isnan(log_odds).sum())
    for record in records:
        # A full swap reverses the model's preference, and a full erasure removes it.
        full = log_odds * (2 if METHODS[record.method].swaps else 1) if settings.is_in_log_odds else None
        shared = {"site": record.site, "together": ", ".join(record.together) or None, "unscored": unscored}
        for position in record.positions:
            cell = EffectCell(name, encoder, record.layer, position, record.method)
            rows.append(cell._asdict() | _effect_row(task, cell, record, full, doubts) | shared)
        for note in record.notes:
            if note not in warned and not Reason.NO_CONTRAST.is_in(note):
                logger.warning(f"{name}, {encoder}: {note}")
                warned.add(note)
    return pd.DataFrame(rows, columns=[*EffectCell._fields, "site", *EFFECT_COLUMNS])


def with_sites(effects: pd.DataFrame) -> pd.DataFrame:
    """Give rows of interventions.tsv the columns `site` and `together`, which earlier versions did not write."""
    return effects.assign(site=effects.get("site", RESIDUAL), together=effects.get("together"))


def residual_words(effects: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of interventions.tsv that change what a probe reads: one position of the residual stream."""
    effects = with_sites(effects)
    return effects[(effects.site == RESIDUAL) & effects.together.isna()]


def _effect_row(
    task: Task, cell: EffectCell, record: Effects, full: Values | None, doubts: list[str]
) -> dict[str, Any]:
    """Describe one cell. `full` is each sentence's full effect, and `doubts` are reasons to give no verdict."""
    column, sample_of = record.positions.index(cell.position), partial(_sample_of, task, cell)
    sample = sample_of(record.effect[:, column])
    defined = sample.rows
    row: dict[str, Any] = {
        "sentences": int(defined.sum()),
        "unaligned": 0 if record.unaligned is None else int(record.unaligned[:, column].sum()),
        "same_as": record.same_as.get(cell.position),
    }
    judged = defined if defined.any() else ~np.isnan(record.before)
    cannot_matter = record.can_matter is not None and judged.any() and not record.can_matter[judged, column].any()
    row["verdict"] = CANNOT_MATTER if cannot_matter else UNDECIDED
    if not defined.any():
        return row | {"note": " ".join(_why_no_effect(record.notes, cell.position))}
    before, effect = record.before[defined].astype(float), estimate(sample)
    share = Estimate(np.nan, np.nan, np.nan)
    if full is not None:
        share = estimate_share(record.effect[:, column], full, sample_of)
    if not cannot_matter and not doubts:
        row["verdict"] = _verdict(effect, share)
    reasons = Reason.UNALIGNED, Reason.UNEQUAL_SPANS
    left_out = [note for note in record.notes if any(_is_about(each, note, cell.position) for each in reasons)]
    notes = [*doubts, *left_out, *notes_on_interval(effect), *([share.note] if share.note else [])]
    return row | {
        "effect": effect.value,
        "ci_low": effect.low,
        "ci_high": effect.high,
        "flipped": 100 * record.flipped[defined, column].mean(),
        "log_odds": before.mean(),
        "accuracy_before": 100 * (before > 0).mean(),
        "accuracy_after": 100 * (before > sample.values[0]).mean(),
        "share": 100 * share.value,
        "share_ci_low": 100 * share.low,
        "share_ci_high": 100 * share.high,
        "note": " ".join(notes) or None,
    }


def _sample_of(task: Task, cell: EffectCell, values: NDArray[np.floating]) -> Sample:
    return effect_sample(task, values, derive_seed(cell.task), is_fitted=METHODS[cell.method].needs == "training")


def _verdict(effect: Estimate, share: Estimate) -> str:
    """Judge an effect that could have been there. A limit that is NaN supports nothing."""
    if effect.low > 0 and share.value >= SMALLEST_SHARE:
        return USED
    if share.low > -SMALLEST_SHARE and share.high < SMALLEST_SHARE:
        return UNUSED
    return UNDECIDED


def estimate_share(effects: Values, full: Values, sample_of: Callable[[NDArray[np.floating]], Sample]) -> Estimate:
    """Return the mean effect over the mean full effect, on the tested sentences that have both.

    Both means vary with the words, and they vary together. So the interval is Fieller's (1954): it holds every share
    s for which the interval of `effects - s * full` holds zero. It has no limits unless the full effect is above zero.
    """
    has_both = ~np.isnan(effects + full)
    own, whole = (np.where(has_both, each.astype(float), np.nan) for each in (effects, full))
    denominator = estimate(sample_of(whole))
    share = float(own[has_both].mean()) / denominator.value if denominator.value > 0 else np.nan
    if not denominator.low > 0:
        # Where no mean has an interval, the effect's own note says why.
        return Estimate(share, np.nan, np.nan, None if np.isnan(denominator.low) else Reason.NO_FULL_EFFECT.note())

    def limit(side: str) -> float:
        candidate = share
        for _ in range(MOST_STEPS):
            step = getattr(estimate(sample_of(own - candidate * whole)), side) / denominator.value
            candidate += step
            if abs(step) < SHARE_TOLERANCE:
                return candidate
        return np.nan

    return Estimate(share, limit("low"), limit("high"))


def _why_no_effect(notes: list[str], position: str) -> list[str]:
    """Return the notes about this position or, if there are none, those that are not about one other cell."""
    reasons = Reason.NO_CONTRAST, Reason.EMPTY_POSITION, Reason.UNALIGNED, Reason.UNEQUAL_SPANS
    own = [note for note in notes if any(_is_about(reason, note, position) for reason in reasons)]
    return own or [note for note in notes if not Reason.NO_CONTRAST.is_in(note)]


def _is_about(reason: Reason, note: str, position: str) -> bool:
    details = reason.details(note)
    return details is not None and details["position"] == position


def compare_effects(
    comparisons: Iterable[Levels], tasks: Mapping[str, Task], records: Mapping[tuple[str, str], Iterable[Effects]]
) -> pd.DataFrame:
    """Compare effects at single positions of the residual stream. The `records` are by task and encoder."""
    effects = {
        EffectCell(name, encoder, record.layer, position, record.method): effect
        for (name, encoder), own in records.items()
        for record in own
        if record.site == RESIDUAL and not record.together
        for position, effect in zip(record.positions, record.effect.T, strict=True)
    }
    return tabulate_comparisons(
        comparisons, tasks, effects, lambda cell: _sample_of(tasks[cell.task], cell, effects[cell])
    )


def tabulate_controls(name: str, encoder: str, records: Iterable[Controls | Effects | RouteEffects]) -> pd.DataFrame:
    """Tabulate the checks that must hold by construction, and warn of each that fails.

    `passed` is empty for one that had no row to run on.
    """
    table = pd.DataFrame([each for record in records for each in record.controls], columns=list(Control._fields))
    for control, failed in table[table.passed.eq(False)].groupby("control"):
        first = next(failed.itertuples())
        logger.warning(
            f"CONTROL FAILED for {name}, {encoder}: `{control}` fails in {len(failed)} cells. At '{first.position}' in "
            f"layer {first.layer} it expects {first.expected:.2f} and finds {first.found:.2f}. "
            "Do not trust these effects."
        )
    return table.assign(task=name, encoder=encoder)[["task", "encoder", *Control._fields]]


# Use


def judge_use(summary: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """Set what a probe can read beside what the model uses, by copying the verdicts of the summary and the effects.

    There is a row for each of the effects' `residual_words` and each classifier. In a layer that was not probed,
    `accuracy` and `readable` are empty.
    """
    place = ["task", "encoder", "layer", "position"]
    by_model = residual_words(effects).groupby(["task", "encoder"], sort=False)
    deciding = pd.concat(_deciding_rows(own) for _, own in by_model)
    probes = summary[[*place, "classifier", "accuracy", "above_chance"]].rename(columns={"above_chance": "readable"})
    classifiers = probes[["task", "encoder", "classifier"]].drop_duplicates()
    table = classifiers.merge(deciding).merge(probes, on=[*place, "classifier"], how="left")
    used = table.verdict.map({USED: True, UNUSED: False})
    return table.assign(used=used).astype({"readable": "boolean", "used": "boolean"})[[*place, *USE_COLUMNS]]


def deciding_method(effects: pd.DataFrame) -> str | None:
    """Return the first method that is defined in some rows of interventions.tsv; None if none of theirs can decide."""
    # A method is not defined if it has effects only where there can be none. Version 0.2.0 did not mark those cells.
    is_defined = effects.effect.notna() & (effects.get("verdict") != CANNOT_MATTER)
    return next(iter(deciding_methods(effects.method[is_defined]) or deciding_methods(effects.method)), None)


def _deciding_rows(effects: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the deciding method, from the effects of one task and encoder."""
    method = deciding_method(effects)
    if method is None:
        cells = effects.drop_duplicates(["layer", "position"])[[*EffectCell._fields[:-1], "same_as", "unscored"]]
        note = Reason.NO_DECIDING_METHOD.note(methods=", ".join(deciding_methods(METHODS)))
        return cells.assign(verdict=UNDECIDED, unaligned=0, note=note).reindex(columns=effects.columns)
    return effects[effects.method == method]
