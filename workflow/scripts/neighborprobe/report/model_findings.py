"""The sentences that say what the language models predict and use. They only read `does_task` and `verdict`."""

import math
from collections.abc import Collection, Iterator

import pandas as pd

from neighborprobe.analysis.intervention_tables import (
    CANNOT_MATTER,
    SMALLEST_SHARE,
    UNDECIDED,
    UNUSED,
    USED,
    deciding_method,
    with_sites,
)
from neighborprobe.analysis.results import Results
from neighborprobe.config.interventions import METHODS, RESIDUAL, SITE_NAMES
from neighborprobe.figures.words import terms_of
from neighborprobe.report.names import (
    WordNames,
    choice_name,
    condition_name,
    encoder_name,
    label_name,
    task_titles,
)
from neighborprobe.report.tables import failed_rows
from neighborprobe.report.wording import (
    capitalized,
    counted,
    listed,
    part_of,
    quoted,
    span,
    with_interval,
)

EFFECT_CAUTION = "Caution: a control failed, so do not trust these effects."
# Behavior is given label by label up to this many.
MOST_LABELS = 4
SMALL = f"under {SMALLEST_SHARE:.0%}"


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
            text += f" In {share} of {pairs}, the model's odds move the right way when the sentence changes."
        if row.unscored:
            text += f" That leaves out {counted(int(row.unscored), f'unscored {terms.trial}')}."
        if not _does_task(rows):
            text += f" It is not shown to do the task. {row.note if pd.notna(row.note) else ''}".rstrip()
        return text

    def use(self, task: str, encoder: str, site: str | None = None) -> str:
        """Say where a model uses the label, and what the words of each group do together.

        By default that is said of the residual stream or, in a study without it, of its first site.
        """
        site = site or self._sites[0]
        return " ".join(filter(None, [self._alone(task, encoder, site), *self._together(task, encoder, site)]))

    def _alone(self, task: str, encoder: str, site: str) -> str:
        """Say at which words and layers a model uses the label, where the effect is small, and what is undecided."""
        if site == RESIDUAL:
            all_cells = self._use_cells(task, encoder)
        else:
            all_cells = self._effects_at(task, encoder, site).assign(readable=False)
            all_cells = all_cells[all_cells.together.isna() & all_cells.same_as.isna()]
        cells = all_cells[all_cells.verdict != CANNOT_MATTER]
        if cells.empty:
            return ""
        model, label = encoder_name(self.results, encoder), label_name(self.results, task) + _within(site)
        if (cells.verdict == UNDECIDED).all():
            return f"Whether {model} uses {label} is undecided at every word. {self._why_undecided(cells)}".rstrip()
        names, used = self._word_names(task, encoder, all_cells), cells[cells.verdict == USED]
        text = f"To choose {choice_name(self.results, task)}, {model} "
        if len(used):
            text += f"uses {label} {names.pattern(used, all_cells)}. "
            text += f"{_effect(used.method.iloc[0], 'one of these vectors', span(used.share))}."
        else:
            text += f"is not shown to use {label} at any one word and layer."
        words = dict(list(cells.groupby("position", sort=False)))
        if never := [word for word, own in words.items() if (own.verdict == UNUSED).all()]:
            is_readable = all(words[word].readable.eq(True).any() for word in never)
            text += f" At {names.listed(never)}, the effect of any one vector is {SMALL}"
            text += ", although a probe finds the label there." if is_readable else "."
        if undecided := [word for word, own in words.items() if set(own.verdict) - {UNUSED} == {UNDECIDED}]:
            text += f" At {names.listed(undecided)}, use is undecided in at least one layer."
        return text

    def _together(self, task: str, encoder: str, site: str) -> Iterator[str]:
        """Yield each group's largest effect, beside that of its strongest word alone."""
        cells = self._effects_at(task, encoder, site)
        if cells.share_ci_low.isna().all():
            # The finding on the single words says why.
            return
        for name, own in cells[cells.together.notna()].groupby("position", sort=False):
            members = self.results.config.interventions.together[str(name)]
            words = f"several words at once{_within(site)} ({WordNames(self.results, task, encoder).listed(members)})"
            judged = own[own.verdict != CANNOT_MATTER]
            if judged.empty:
                yield f"Changing {words} cannot affect the answer."
            elif judged.share_ci_low.isna().all() or (judged.verdict == UNDECIDED).all():
                yield f"The effect of changing {words} is undecided. {self._why_undecided(judged)}"
            else:
                best = judged.loc[judged.share[judged.share_ci_low.notna()].idxmax()]
                share = with_interval(best.share, best.share_ci_low, best.share_ci_high)
                text = f"{_effect(best.method, words, f'up to {share}')}, in layer {best.layer}"
                alone = cells.share[cells.position.isin(members) & (cells.layer == best.layer)].dropna()
                yield text + (f". There, the best single one gives {span([alone.max()])}." if len(alone) else ".")

    def details(self, task: str, encoder: str) -> Iterator[str]:
        """Yield the findings for a task's own section, after those on behavior and use."""
        cells = self._use_cells(task, encoder)
        if len(cells) and (left_out := cells.unaligned.fillna(0).max()):
            yield (
                f"In {encoder_name(self.results, encoder)}, patching leaves out up to "
                f"{counted(math.ceil(left_out / 2), 'pair')} whose two sentences have the word at different tokens, "
                "since it would change the word's place too."
            )
        yield from filter(None, (self.use(task, encoder, site) for site in self._sites[1:]))

    def by_condition(self, task: str, encoder: str) -> str:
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
        text = f"By {noun}, its accuracy runs from {' to '.join(ends)}."
        if task not in self.results.config.probed_tasks:
            text += f" It is shown to be above chance in {part_of(rows.does_task.eq(True).sum(), len(rows), noun)}."
        return text

    def scored_tasks(self, encoder: str, tasks: Collection[str]) -> list[str]:
        """Return the tasks in which a model has an accuracy."""
        return [task for task in tasks if self._rows("behavior", task, encoder).accuracy.notna().any()]

    def sum_up(self, encoder: str, tasks: list[str]) -> str:
        """Sum up a model's accuracy over several `scored_tasks`."""
        rows, titles = pd.concat(self._rows("behavior", task, encoder) for task in tasks), task_titles(self.results)
        rest = [quoted(titles[task]) for task in rows.task[~rows.does_task.eq(True)]]
        text = (
            f"Across {len(tasks)} tasks, {encoder_name(self.results, encoder)} itself answers with "
            f"{span(rows.accuracy)} accuracy. It is shown to beat guessing in "
            f"{part_of(len(tasks) - len(rest), len(tasks), 'task')}"
        )
        text += f", but not in {listed(rest, at_most=3, last='or')}." if 0 < len(rest) < len(tasks) else "."
        if unscored := rows.unscored.sum():
            text += f" That leaves out {counted(unscored, 'unscored row')} in all."
        return text

    def _why_undecided(self, cells: pd.DataFrame) -> str:
        task, encoder = cells.task.iloc[0], cells.encoder.iloc[0]
        failed = failed_rows(self.results, "intervention_controls")
        if ((failed.task == task) & (failed.encoder == encoder)).any():
            return EFFECT_CAUTION
        if not _does_task(self._rows("behavior", task, encoder)):
            return "It is not shown to do the task."
        return capitalized(cells.note.iloc[0]) if cells.note.notna().all() else "The intervals are too wide."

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


def _effect(method: str, vectors: str, share: str) -> str:
    """Say what a method does to the answer. `share` is in percent of a full effect."""
    if not METHODS[method].swaps:
        return f"Erasing the label from {vectors} removes {share} of the model's preference for the right word"
    patched = vectors if method == "whole" else f"the label's direction in {vectors}"
    return f"Patching {patched} moves the model {share} of the way to the paired sentence's answer"


def _within(site: str) -> str:
    return "" if site == RESIDUAL else f" in {SITE_NAMES[site]}"


def _does_task(rows: pd.DataFrame) -> bool:
    return bool(rows.does_task.eq(True).any())


def _accuracy(row: pd.Series) -> str:
    return with_interval(row.accuracy, row.ci_low, row.ci_high)
