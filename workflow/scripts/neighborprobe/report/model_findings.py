"""The sentences that say what the language models predict and use. They only read `does_task` and `verdict`."""

import math
from collections.abc import Collection, Iterator

import pandas as pd

from neighborprobe.analysis.intervention_tables import (
    CANNOT_MATTER,
    UNDECIDED,
    UNUSED,
    USED,
    deciding_method,
    with_sites,
)
from neighborprobe.analysis.results import Results
from neighborprobe.analysis.task import Task
from neighborprobe.config.interventions import METHODS, RESIDUAL, SITE_NAMES
from neighborprobe.encoders.base import Context
from neighborprobe.figures.words import terms_of
from neighborprobe.report.names import WordNames, choice_name, condition_name, encoder_name, label_name, task_titles
from neighborprobe.report.tables import failed_rows
from neighborprobe.report.wording import (
    capitalized,
    counted,
    layers_among,
    listed,
    part_of,
    quoted,
    span,
    with_interval,
)
from neighborprobe.storage.blanks import BLANK

EFFECT_CAUTION = "Caution: a control failed, so do not trust these effects."
# Behavior is given label by label up to this many.
MOST_LABELS = 4


class ModelFindings:
    """The findings about models' behavior, and about what they use. Each is empty where the study has none."""

    def __init__(self, results: Results) -> None:
        self.results = results

    def behavior(self, task: str, encoder: str) -> str:
        """Say how often a model is right: in all, for each label, and within matched pairs. Or why it has no score."""
        rows, model = self._rows("behavior", task, encoder), encoder_name(self.results, encoder)
        if rows.empty or encoder not in self.results.design.language_models:
            return ""
        row, labels = rows.iloc[0], self._rows("behavior_labels", task, encoder).dropna(subset="accuracy")
        if pd.isna(row.accuracy):
            return f"{model} has no accuracy in this task. {row.note if pd.notna(row.note) else ''}".rstrip()
        terms = terms_of(self.results.task(task))
        share = f"{_accuracy(row)} of {counted(int(row.sentences), terms.trial)}"
        match self.results.task(task).sentences.scored:
            case "sentences":
                text = f"{model} prefers the good sentence in {share}"
            case "regions":
                text = f"{model} is surprised as predicted in {share}, where chance is {span([row.chance])}"
            case _:
                text = f"{model} chooses correctly {choice_name(self.results, task)} in {share}"
        if 1 < len(labels) <= MOST_LABELS and labels.accuracy.nunique() > 1:
            text += f": {listed(f'{span([each.accuracy])} for {each.label}' for each in labels.itertuples())}"
        text += "."
        if pd.notna(row.pair_accuracy):
            share = with_interval(row.pair_accuracy, row.pair_ci_low, row.pair_ci_high)
            pairs = counted(int(row.pairs), "minimal pair")
            text += f" In {share} of {pairs}, the two sentences move its odds the right way."
        if row.unscored:
            text += f" That leaves out {counted(int(row.unscored), f'unscored {terms.trial}')}."
        if not _does_task(rows):
            text += f" It is not shown to do the task. {row.note if pd.notna(row.note) else ''}".rstrip()
        return text

    def use(self, task: str, encoder: str) -> str:
        """Say where a model uses the label, and what the words of each group do together.

        That is said of the residual stream or, in a study without it, of its first site.
        """
        site = self._sites[0]
        alone = self._use_of_words(task, encoder) if site == RESIDUAL else self._use_of_sublayer(task, encoder, site)
        return " ".join(filter(None, [alone, *self._together(task, encoder, site)]))

    def _use_of_words(self, task: str, encoder: str) -> str:
        """Say at which words and layers a model uses the label, where it does not, and what is undecided."""
        all_cells = self._use_cells(task, encoder)
        cells = all_cells[all_cells.verdict != CANNOT_MATTER]
        if cells.empty:
            return ""
        model, label = encoder_name(self.results, encoder), label_name(self.results, task)
        if (cells.verdict == UNDECIDED).all():
            return f"Whether {model} uses {label} is undecided at every word. {self._why_undecided(cells)}".rstrip()
        names, used = self._word_names(task, encoder, all_cells), cells[cells.verdict == USED]
        text = f"To choose {choice_name(self.results, task)}, {model} "
        text += f"uses {label} {names.pattern(used, all_cells)}." if len(used) else f"is not shown to use {label}."
        words = dict(list(cells.groupby("position", sort=False)))
        if never := [word for word, own in words.items() if (own.verdict == UNUSED).all()]:
            is_readable = all(words[word].readable.eq(True).any() for word in never)
            text += f" It does not use it at {names.listed(never, 'or')}"
            text += ", although a probe reads it there." if is_readable else "."
        if undecided := [word for word, own in words.items() if set(own.verdict) - {UNUSED} == {UNDECIDED}]:
            text += f" At {names.listed(undecided)}, use is undecided in at least one layer."
        return text

    def _use_of_sublayer(self, task: str, encoder: str, site: str) -> str:
        """Say at which words and layers the label reaches the answer through what a sublayer adds."""
        all_cells = self._effects_at(task, encoder, site)
        all_cells = all_cells[all_cells.together.isna() & all_cells.same_as.isna()]
        cells = all_cells[all_cells.verdict != CANNOT_MATTER]
        if cells.empty:
            return ""
        model, label = encoder_name(self.results, encoder), label_name(self.results, task)
        if (cells.verdict == UNDECIDED).all():
            text = f"Whether {model} uses {label} in {SITE_NAMES[site]} is undecided at every word."
            return f"{text} {self._why_undecided(cells)}".rstrip()
        text = f"In {SITE_NAMES[site]}, {model} "
        if (used := cells[cells.verdict == USED]).empty:
            return f"{text}is not shown to use {label} at any one word and layer."
        pattern = self._word_names(task, encoder, all_cells).pattern(used, all_cells)
        return f"{text}uses {label} {pattern}. There the change has {span(used.share)} of a full effect."

    def _together(self, task: str, encoder: str, site: str) -> Iterator[str]:
        """Yield for each group where its words are used together, and its largest share beside theirs alone."""
        cells = self._effects_at(task, encoder, site)
        if cells.share_ci_low.isna().all():
            # The finding on the single words says why.
            return
        for name, own in cells[cells.together.notna()].groupby("position", sort=False):
            members = self.results.config.interventions.together[str(name)]
            words = WordNames(self.results, task, encoder).listed(members)
            text = f"Changing {words} together" + ("" if site == RESIDUAL else f" in {SITE_NAMES[site]}")
            judged = own[own.verdict != CANNOT_MATTER]
            if judged.empty:
                yield f"{text} cannot affect the answer."
            elif judged.share_ci_low.isna().all():
                # A share of a full effect that may be zero can have any size.
                yield f"{text} has no known share of a full effect. {self._why_undecided(judged)}"
            else:
                best = judged.loc[judged.share[judged.share_ci_low.notna()].idxmax()]
                share = with_interval(best.share, best.share_ci_low, best.share_ci_high)
                text += f" has up to {share} of a full effect, in layer {best.layer}"
                alone = cells.share[cells.position.isin(members) & (cells.layer == best.layer)].dropna()
                text += f", where the strongest alone has {span([alone.max()])}." if len(alone) else "."
                yield f"{text} {_joint_verdict(judged, sorted(set(own.layer)))}"

    def details(self, task: str, encoder: str) -> Iterator[str]:
        """Yield the findings for a task's own section, after those on behavior and use."""
        model = encoder_name(self.results, encoder)
        if by_condition := self._by_condition(task, encoder):
            yield by_condition
        all_cells = self._use_cells(task, encoder)
        cells = all_cells[all_cells.verdict != CANNOT_MATTER]
        if cells.effect.notna().any():
            settings = self.results.config.interventions
            change = METHODS[cells.method.dropna().iloc[0]].description.format(**dict(settings))
            text = (
                f"In {model}, each vector was {change}. Of the {counted(len(cells), 'vector')} (word by layer) that "
                f"can affect the answer, {_count_verdicts(cells)}."
            )
            if len(used := cells[cells.verdict == USED]):
                text += f" Where it is used, the change has {span(used.share)} of a full effect."
            yield text
        if len(all_cells) and (left_out := all_cells.unaligned.fillna(0).max()):
            yield (
                f"In {model}, a swap leaves out up to {counted(math.ceil(left_out / 2), 'pair')} whose two sentences "
                "have the word at different tokens, since it would swap the word's place too."
            )
        for site in self._sites[1:]:
            if text := self._use_of_sublayer(task, encoder, site):
                yield " ".join([text, *self._together(task, encoder, site)])

    def _by_condition(self, task: str, encoder: str) -> str:
        """Give a model's worst and best conditions, paradigms or predictions, and say in which it does the task."""
        rows = self._rows("behavior_conditions", task, encoder).dropna(subset="accuracy")
        if rows.accuracy.nunique() < 2:
            return ""
        rows, noun = rows.fillna({"condition": "none"}), terms_of(self.results.task(task)).condition
        worst, *_, best = (row for _, row in rows.sort_values("accuracy", kind="stable").iterrows())
        ends = [
            f"{_accuracy(row)} for {condition_name(self.results, row.condition)}"
            + (f", with {row.unscored:,} unscored" if row.unscored else "")
            for row in (worst, best)
        ]
        text = f"By {noun}, the accuracy of {encoder_name(self.results, encoder)} runs from {' to '.join(ends)}."
        if task not in self.results.config.probed_tasks:
            text += f" It is shown to be above chance in {part_of(rows.does_task.eq(True).sum(), len(rows), noun)}."
        return text

    def overview(self, encoder: str, tasks: Collection[str]) -> Iterator[str]:
        """Sum up a model's behavior over some tasks, and its use of what the other words know."""
        model, titles = encoder_name(self.results, encoder), task_titles(self.results)
        scores = {task: self._rows("behavior", task, encoder).dropna(subset="accuracy") for task in tasks}
        if not (scores := {task: rows for task, rows in scores.items() if len(rows)}):
            return
        done = [task for task, rows in scores.items() if _does_task(rows)]
        text = (
            f"{model} is shown to do {part_of(len(done), len(scores), 'task')}. Its accuracy in a task is "
            f"{span([rows.accuracy.iloc[0] for rows in scores.values()])}."
        )
        if unscored := sum(rows.unscored.iloc[0] for rows in scores.values()):
            text += f" That leaves out {counted(unscored, 'unscored row')} in all."
        if done and (rest := [quoted(titles[task]) for task in scores if task not in done]):
            text += f" It is not shown to do {listed(rest, at_most=3, last='or')}."
        yield text
        parts = [cells for task in done if len(cells := self._other_words(task, encoder))]
        if parts:
            cells = pd.concat(parts)
            vectors = f"{counted(len(cells), 'vector')} (word by layer)"
            found = f"a probe reads the label in {vectors} that" if cells.readable.notna().all() else vectors
            scope = f"Across {len(parts)} tasks" if len(parts) > 1 else "In one task"
            yield (
                f"{scope} that {model} does, {found} can affect the answer, besides those "
                f"of the target word and where the answer is read. Of these, {_count_verdicts(cells)}."
            )

    def caution(self, task: str, encoder: str) -> str:
        failed = failed_rows(self.results, "intervention_controls")
        return EFFECT_CAUTION if ((failed.task == task) & (failed.encoder == encoder)).any() else ""

    def _why_undecided(self, cells: pd.DataFrame) -> str:
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        if caution := self.caution(task, encoder):
            return caution
        if not _does_task(self._rows("behavior", task, encoder)):
            return "It is not shown to do the task."
        return capitalized(cells.note.iloc[0]) if cells.note.notna().all() else "The intervals are too wide."

    def _other_words(self, task: str, encoder: str) -> pd.DataFrame:
        """Return the cells whose use would show that the model takes the label from a neighbor.

        Those in which no probe reads the label are left out, and those that were not probed are not.
        """
        cells, own = self._use_cells(task, encoder), self.results.task(task)
        if cells.empty:
            return cells
        left_out = {*own.revealing_positions, *answer_positions(own, self.results.contexts[encoder])}
        return cells[~cells.readable.isin([False]) & (cells.verdict != CANNOT_MATTER) & ~cells.position.isin(left_out)]

    def _use_cells(self, task: str, encoder: str) -> pd.DataFrame:
        """Return a model's rows of use.tsv. A token that two positions share counts once."""
        cells = self._rows("use", task, encoder)
        if cells.empty:
            return cells.reindex(columns=["verdict", "effect"])
        is_main = cells.classifier.isna() | (cells.classifier == self.results.config.main_classifier)
        return cells[is_main & cells.same_as.isna()]

    @property
    def _sites(self) -> list[str]:
        """The study's sites, with the residual stream first."""
        return [site for site in SITE_NAMES if site in self.results.config.interventions.sites]

    def _effects_at(self, task: str, encoder: str, site: str) -> pd.DataFrame:
        """Return a model's rows of interventions.tsv at one site, for the method that gives its verdicts."""
        rows = with_sites(self._rows("interventions", task, encoder))
        rows = rows[rows.site == site]
        if rows.empty:
            return rows.reindex(columns=["verdict", "together", "same_as", "share_ci_low"])
        return rows[rows.method == deciding_method(rows[rows.together.isna()])]

    def _word_names(self, task: str, encoder: str, cells: pd.DataFrame) -> WordNames:
        names = WordNames(self.results, task, encoder)
        # A probe reads a span at its last token, which may be another position's. To an intervention the two differ.
        names.positions += [position for position in cells.position.unique() if position not in names.positions]
        return names

    def _rows(self, name: str, task: str, encoder: str) -> pd.DataFrame:
        table = self.results.tables.get(name, pd.DataFrame(columns=["task", "encoder", "accuracy"]))
        return table[(table.task == task) & (table.encoder == encoder)]


def answer_positions(task: Task, context: Context) -> set[str]:
    """Return the positions where the answer is read: the blank, and for a left-to-right model the word before it."""
    sentences, positions = task.sentences, set()
    for row in task.tested.nonzero()[0].tolist():
        before_blank = sentences.texts[row].partition(BLANK)[0]
        for position, (start, end) in zip(sentences.positions, sentences.probed_spans(row), strict=True):
            is_blank = start <= len(before_blank) < end
            is_word_before = start < end == len(before_blank.rstrip())
            if is_blank or (context == "left" and is_word_before):
                positions.add(position)
    return positions


def _does_task(rows: pd.DataFrame) -> bool:
    return bool(rows.does_task.eq(True).any())


def _accuracy(row: pd.Series) -> str:
    return with_interval(row.accuracy, row.ci_low, row.ci_high)


def _joint_verdict(cells: pd.DataFrame, measured: list[int]) -> str:
    """Sum up the verdicts on one group, which was `measured` in some layers."""
    if used := set(cells.layer[cells.verdict == USED]):
        return f"Together they are used {layers_among(used, measured)}".rstrip() + "."
    return "Even together they are not used." if (cells.verdict == UNUSED).all() else "Their joint use is undecided."


def _count_verdicts(cells: pd.DataFrame) -> str:
    """Write "3 are used, 12 are unused and 1 is undecided"."""
    counts = {verdict: int((cells.verdict == verdict).sum()) for verdict in (USED, UNUSED, UNDECIDED)}
    return listed(f"{count or 'none'} {'is' if count < 2 else 'are'} {verdict}" for verdict, count in counts.items())
