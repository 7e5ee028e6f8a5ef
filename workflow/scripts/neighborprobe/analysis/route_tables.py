"""The tables of routes: the effect of each message and head, and that of the strongest messages together."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neighborprobe.analysis.behavior_tables import notes_on_interval
from neighborprobe.analysis.intervals import Estimate, effect_sample, estimate
from neighborprobe.analysis.intervention_tables import estimate_share, tabulate_controls
from neighborprobe.analysis.task import Task
from neighborprobe.config.routes import ANSWER
from neighborprobe.reasons import Reason
from neighborprobe.storage.effects import Values
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.routes import ALL, Message, RouteEffects

logger = logging.getLogger(__name__)

ROUTE_COLUMNS = [
    *("task", "encoder", "read", "layer", "head", "from", "to", "sentences"),
    *("effect", "ci_low", "ci_high", "share", "share_ci_low", "share_ci_high", "rank", "note"),
]
CIRCUIT_COLUMNS = [
    *("task", "encoder", "read", "messages", "sentences", "share", "ci_low", "ci_high"),
    *("random_share", "random_ci_low", "random_ci_high", "full_effect", "note"),
]
# The figure and the report show the smallest circuit within these sizes that has this share, or else the largest.
FEWEST_SHOWN, MOST_SHOWN, ENOUGH_SHARE = 5, 10, 80


def tabulate_routes(name: str, task: Task, encoder: str, records: Iterable[RouteEffects]) -> pd.DataFrame:
    """Return a row for each message, the strongest first, and then one for each whole head.

    A read that could not be traced gets one row, whose note says why.
    """
    rows = []
    for record in records:
        cell = {"task": name, "encoder": encoder, "read": record.read}
        for note in record.notes:
            logger.warning(f"{name}, {encoder}: {note}")
        own = [
            cell | _message_row(name, task, record, message, effects)
            for message, effects in zip(record.messages, record.effect.T, strict=True)
        ]
        ranks = _ranks(record)
        own = [row | {"rank": ranks.get(message)} for row, message in zip(own, record.messages, strict=True)]
        own.sort(key=lambda row: row["rank"] or np.inf)
        rows += own or [cell | {"sentences": 0, "note": " ".join(record.notes)}]
    table = pd.DataFrame(rows, columns=ROUTE_COLUMNS)
    return table.astype(dict.fromkeys(["layer", "head", "rank"], "Int64"))


def _message_row(name: str, task: Task, record: RouteEffects, message: Message, effects: Values) -> dict[str, Any]:
    sample_of = partial(effect_sample, task, seed=derive_seed(name), is_fitted=record.read != ANSWER)
    sample = sample_of(effects)
    row = {"layer": message.layer, "head": message.head, "from": message.sender, "to": message.receiver}
    if not sample.rows.any():
        return row | {"sentences": 0, "note": " ".join(record.notes) or None}
    effect, share = estimate(sample), estimate_share(effects, record.full, sample_of)
    notes = [*_doubts(record), *notes_on_interval(effect), *([share.note] if share.note else [])]
    return row | {
        "sentences": int(sample.rows.sum()),
        "effect": effect.value,
        "ci_low": effect.low,
        "ci_high": effect.high,
        **_in_percent(share, "share", "share_ci"),
        "note": " ".join(notes) or None,
    }


def _ranks(record: RouteEffects) -> dict[Message, int]:
    """Number the messages from 1 by their mean place in the folds' circuits, and then by the size of their effect."""
    places = [{message: place for place, message in enumerate(ranking)} for ranking in record.circuits]
    sizes = dict(zip(record.messages, np.abs(np.nansum(record.effect, axis=0)), strict=True))

    def order(message: Message) -> tuple[int, float]:
        return sum(own.get(message, len(own)) for own in places), -sizes[message]

    ranked = sorted((message for message in record.messages if message.sender != ALL), key=order)
    return {message: rank for rank, message in enumerate(ranked, 1)}


def tabulate_circuits(name: str, task: Task, encoder: str, records: Iterable[RouteEffects]) -> pd.DataFrame:
    """Return a row for each size of circuit, with its share of a full effect and that of as many random messages.

    A read without circuits gets one row, whose note says why.
    """
    # A row's circuit is chosen on the other folds, as a direction is fitted on them.
    sample_of = partial(effect_sample, task, seed=derive_seed(name), is_fitted=True)
    rows = []
    for record in records:
        cell = {"task": name, "encoder": encoder, "read": record.read}
        if not record.sizes:
            rows.append(cell | {"sentences": 0, "note": " ".join(record.notes)})
        for size, chosen, drawn in zip(record.sizes, record.circuit_effect.T, record.random_effect.T, strict=True):
            sample = sample_of(chosen)
            share = estimate_share(chosen, record.full, sample_of)
            notes = [*_doubts(record), *record.notes, *notes_on_interval(estimate(sample)), share.note]
            rows.append(
                cell
                | {"messages": size, "sentences": int(sample.rows.sum())}
                | _in_percent(share, "share", "ci")
                | _in_percent(estimate_share(drawn, record.full, sample_of), "random_share", "random_ci")
                | {"full_effect": record.full[sample.rows].mean(), "note": " ".join(filter(None, notes)) or None}
            )
    return pd.DataFrame(rows, columns=CIRCUIT_COLUMNS).astype({"messages": "Int64"})


def tabulate_route_controls(name: str, task: Task, encoder: str, records: Iterable[RouteEffects]) -> pd.DataFrame:
    """Tabulate the checks that must hold by construction for each read, and warn of each that fails."""
    table = pd.concat(tabulate_controls(name, encoder, [record]).assign(read=record.read) for record in records)
    table.insert(2, "read", table.pop("read"))
    return table


def _in_percent(share: Estimate, column: str, interval: str) -> dict[str, float]:
    return {column: 100 * share.value, f"{interval}_low": 100 * share.low, f"{interval}_high": 100 * share.high}


def _doubts(record: RouteEffects) -> list[str]:
    has_failed = any(control.passed is False for control in record.controls)
    return [Reason.ROUTE_CONTROL_FAILED.note()] if has_failed else []


def shown_route(routes: pd.DataFrame, circuits: pd.DataFrame) -> tuple[pd.DataFrame, "pd.Series | None"]:
    """Choose what the figure and the report show, from the two tables' rows of one task, encoder and read.

    Return the messages, and the row of the circuit of that many if there is one. There are no messages unless their
    shares have intervals, since a share of a full effect that may be zero means nothing.
    """
    messages = routes[routes["rank"].notna() & routes.share_ci_low.notna() & (routes.share != 0)].sort_values("rank")
    circuits = circuits[circuits.ci_low.notna() & (circuits.messages <= MOST_SHOWN)]
    if circuits.empty or messages.empty:
        return messages.head(MOST_SHOWN), None
    enough = circuits[(circuits.messages >= FEWEST_SHOWN) & (circuits.share >= ENOUGH_SHARE)]
    circuit = enough.iloc[0] if len(enough) else circuits.iloc[-1]
    return messages[messages["rank"] <= circuit.messages], circuit


def why_no_route(routes: pd.DataFrame) -> str:
    """Return the note that says why `shown_route` finds no message in these rows."""
    return next(iter(routes.note.dropna()), Reason.NO_MESSAGE.note())
