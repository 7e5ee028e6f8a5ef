"""What the report shows of one task: the question, example sentences, and the errors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from neighborprobe.analysis.summary import Cell
from neighborprobe.formats.sentences import Sentences
from neighborprobe.report.study import Row, Study, having, number, read_table
from neighborprobe.report.wording import counted, distinct, layers, listed, quoted

EXAMPLES, HARDEST = 4, 3


class Stretch(NamedTuple):
    """Of a sentence. One that is not probed has no positions."""

    text: str
    positions: list[str]
    is_target: bool = False


class Example(NamedTuple):
    stretches: list[Stretch]
    about: str


class Errors(NamedTuple):
    scope: str
    rows: list[Row]


def predicted(study: Study, name: str) -> str:
    """What a task's probes predict, as in "'number' (singular or plural) of the word 'subject'"."""
    task, feature, target = study.tasks[name], study.feature(name), study.target(name)
    labels = task.label_names.tolist()
    if task.has_targets and task.is_identity and len(labels) > 2:
        return f"which of {len(labels):,} words stands at {quoted(target) if target else 'the target'}"
    values = listed(labels, last="or") if len(labels) <= 6 else f"one of {len(labels):,} values"
    whose = f"the word at {quoted(target)}" if target else "the sentence"
    return f"{quoted(feature) if feature else 'the label'} ({values}) of {whose}"


def sizes(study: Study, name: str) -> str:
    task = study.tasks[name]
    trained, tested = (~task.in_test).sum(), task.in_test.sum()
    return f"{trained:,} training and " * bool(trained) + f"{tested:,} test sentences"


def asked(study: Study) -> str:
    names = list(study.probed)
    if len(names) <= 3:
        aims = "; or ".join(f"{predicted(study, name)}, in {name}" for name in names)
    else:
        features = distinct(filter(None, map(study.feature, names)))
        aims = f"the label in each of {len(names):,} tasks" + f", on {listed(map(quoted, features), 8)}" * bool(
            features
        )
    probed = {
        encoder: {run["layer"] for run in study.evidence.runs if run["encoder"] == encoder}
        for encoder in study.contexts
    }
    encoders = listed((f"{study.title(encoder)} ({layers(own)})" for encoder, own in probed.items()), at_most=6)
    probes = f"Can a probe, a small classifier that gets the vector of one word, tell {aims}?"
    text = f"{probes} The vectors are those of {encoders}." if names else ""
    if "behavior" in study.tables:
        scored = listed(distinct(row["task"] for row in study.rows("behavior")), at_most=3)
        text += f" In {scored}, does the model itself predict the word that fits"
        text += ", and on which vectors does that depend?" if "interventions" in study.tables else "?"
    if "transfer" in study.tables:
        text += " Do the probes of one task work on the sentences of another?"
    if "comparison" in study.tables:
        text += " Do the results of Klafka and Ettinger (2020) replicate?"
    return text.strip()


def giveaways(study: Study, name: str) -> list[str]:
    """Without matched pairs, the audit's notes on other words that tell the label by their own form."""
    rows = study.rows("audit", task=name, check="other words", severity="note") if study.tasks[name].real_text else []
    found = [row["finding"].partition(" (chance")[0] for row in rows if "alone predicts" in row["finding"]]
    return [f"Without any context, {listed(found, at_most=3)}."] if found else []


def question(study: Study, name: str) -> str:
    task = study.tasks[name]
    text = f"The {sizes(study, name)}"
    if "expected" in task.sentences.columns:
        text = f"The model is asked whether the expected word or its foil is the likelier. {text}"
    if name in study.probed:
        positions = listed(map(quoted, task.sentences.positions), at_most=12, last="or")
        text = f"A probe gets the vector of one word, at {positions}, and predicts {predicted(study, name)}. {text}"
    text += f" were {study.design.sources[name]}." if name in study.design.sources else " are in its sentence table."
    if task.has_targets:
        text += f" The test set has {counted(len(set(task.lemmas[task.in_test])), 'target lemma')}."
    return text


def examples(study: Study, name: str) -> list[Example]:
    """Test sentences of different labels and conditions, of those with the most probed words."""
    task = study.tasks[name]
    table, tested = task.sentences, np.flatnonzero(task.in_test)
    labels, conditions = table.columns["label"], table.columns.get("condition", [""] * len(table))
    firsts: dict[tuple[str, str], int] = {}
    for row in tested[np.argsort(-table.present[tested].sum(axis=1), kind="stable")].tolist():
        firsts.setdefault((labels[row], conditions[row]), row)
    rows, chosen = list(firsts.values()), list[int]()
    while rows and len(chosen) < EXAMPLES:
        chosen.append(
            min(
                rows,
                key=lambda row: sum((labels[row] == labels[n]) + (conditions[row] == conditions[n]) for n in chosen),
            )
        )
        rows.remove(chosen[-1])
    return [Example(list(_stretches(table, row, study.target(name))), _about(table, row)) for row in chosen]


def _about(table: Sentences, row: int) -> str:
    cells = {
        name: table.columns[name][row] for name in ("label", "condition", "expected", "foil") if name in table.columns
    }
    return "; ".join(f"{name}: {cell.strip()}" for name, cell in cells.items() if cell)


def _stretches(table: Sentences, row: int, target: str | None) -> Iterator[Stretch]:
    """Positions may share characters, as the words of French "du" do."""
    marks: list[tuple[int, int, list[str]]] = []
    for (start, end), position in sorted(zip(table.probed_spans(row), table.positions, strict=True)):
        if marks and start < marks[-1][1]:
            marks[-1] = marks[-1][0], max(end, marks[-1][1]), [*marks[-1][2], position]
        elif end > start:
            marks.append((start, end, [position]))
    text, done = table.texts[row], 0
    for start, end, positions in marks:
        yield Stretch(text[done:start], [])
        yield Stretch(text[start:end], positions, target in positions)
        done = end
    yield Stretch(text[done:], [])


def probe_errors(study: Study, name: str) -> Errors:
    """At each encoder's deepest layer, over the positions that can see the target."""
    task, rows, scopes = study.tasks[name], [], []
    own = [cell for cell in study.evidence.cells if cell.task == name and cell.classifier == study.classifier]
    for encoder in distinct(cell.encoder for cell in own):
        layer, blind = max(cell.layer for cell in own if cell.encoder == encoder), study.blind(name, encoder)
        cells = [cell for cell in own if (cell.encoder, cell.layer) == (encoder, layer) and cell.position not in blind]
        if cells:
            places = "every position" if not blind else listed((quoted(cell.position) for cell in cells), at_most=5)
            scopes.append(f"{study.title(encoder)} in layer {layer}, at {places}")
            rows += [{"encoder": encoder, "layer": str(layer)} | row for row in _hardest(study, cells)]
    scope = (
        f"The {'target words' if task.has_targets else 'sentences'} that the {study.classifier} probe gets wrong most "
        f"often, in the deepest probed layer and where the target can be seen: {'; '.join(scopes)}."
    )
    if not scopes:
        return Errors("No probed word can see the target, so no errors are listed." if own else "", [])
    return Errors(scope + (" There are none." if not rows else ""), rows)


def _hardest(study: Study, cells: list[Cell]) -> list[Row]:
    task = study.tasks[cells[0].task]
    table = task.sentences
    test = pd.DataFrame({"word": table.columns["target_lemma"], "label": table.columns["label"], "text": table.texts})
    wrong, answers = np.zeros((2, task.in_test.sum()), dtype=int)
    for cell in cells:
        correct, has = study.evidence.correct(cell), task.has(cell.position)[task.in_test]
        wrong[has] += (~correct).sum(axis=0)
        answers[has] += len(correct)
    test = test[task.in_test].assign(wrong=wrong, answers=answers).sort_values("wrong", ascending=False, kind="stable")
    words = test.groupby(["word" if task.has_targets else "text", "label"], as_index=False).agg(
        wrong=("wrong", "sum"), answers=("answers", "sum"), sentences=("wrong", "size"), example=("text", "first")
    )
    words = words[words.wrong > 0].assign(error=lambda own: 100 * own.wrong / own.answers)
    return [
        ({"target_word": row.word} if task.has_targets else {})
        | {"label": row.label, "wrong_answers": f"{row.wrong:,} of {row.answers:,}", "error": str(row.error)}
        | {"sentences": str(row.sentences), "most_missed": row.example}
        for row in words.nlargest(HARDEST, ["error", "wrong"]).itertuples()
    ]


def behavior_errors(study: Study, name: str) -> list[Row]:
    """The test sentences in which each model prefers the foil most strongly."""
    rows = []
    for encoder, path in study.design.behavior_lists.get(name, {}).items():
        wrong = [
            row
            for row in having(read_table(path), "log_odds")
            if row["split"] == "test" and number(row, "log_odds") < 0
        ]
        for row in sorted(wrong, key=lambda row: number(row, "log_odds"))[:HARDEST]:
            rows.append({"encoder": encoder} | {key: row[key] for key in ("sentence", "expected", "foil", "log_odds")})
    return rows
