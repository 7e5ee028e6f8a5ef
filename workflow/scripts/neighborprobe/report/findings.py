"""Which findings open the report and findings.json, and which go into each task's section.

Their sentences are in probe_findings.py, model_findings.py, route_findings.py and comparison_findings.py. A new kind of
finding about one task and encoder gets its place in `Findings._headlines` or `Findings._section`.
"""

import re
from collections.abc import Iterator

from neighborprobe.analysis.results import Results
from neighborprobe.figures.members import name_same_weights, place_members, same_weights
from neighborprobe.figures.words import terms_of
from neighborprobe.report.checks import probe_cautions
from neighborprobe.report.comparison_findings import describe_comparisons, describe_replication
from neighborprobe.report.model_findings import ModelFindings
from neighborprobe.report.names import definitions, label_name, task_titles
from neighborprobe.report.probe_findings import ProbeFindings
from neighborprobe.report.route_findings import RouteFindings
from neighborprobe.report.wording import capitalized, counted, distinct, listed, one_line, quoted

# The main result has so many findings. Beyond so many pairs of task and encoder, the rest is summed up over the tasks.
MAIN_FINDINGS, MOST_PAIRS = 2, 4
MOST_ENCODERS, MOST_OF_A_KIND = 4, 3


class Findings:
    """A study's findings, by their place on the page.

    Attributes:
        lead_task: The study's first task. The report's question, main result and first figure are about it.
        main: The main result.
        more: What else opens the report.
        by_task: All findings about each task, for its own section.
        further_comparisons: The comparisons that do not fit in the opening.
        note: How to read them all.
    """

    def __init__(self, results: Results) -> None:
        self.results, self.config, self.lead_task = results, results.config, results.config.tasks[0]
        self._probes, self._models, self._routes = (
            ProbeFindings(results),
            ModelFindings(results),
            RouteFindings(results),
        )
        self._cautions, self._titles = probe_cautions(results), task_titles(results)
        self._found = {
            (task, encoder): self._headlines(task, encoder)
            for task in self.config.tasks
            for encoder in self.config.encoders
        }
        encoders = self._featured_encoders()
        comparisons = list(describe_comparisons(results, self._cautions))
        self._main = self._main_result(encoders)
        more = [*describe_replication(results), *self._other_results(encoders), *comparisons[:MOST_OF_A_KIND]]
        self.main = list(map(one_line, [*self._same_weights(), *self._main]))
        self.more = list(map(one_line, more))
        self.further_comparisons = list(map(one_line, comparisons[MOST_OF_A_KIND:]))
        self.by_task = {task: list(map(one_line, self._section(task))) for task in self.config.tasks}
        self.note = one_line(self._reading_note())

    def _headlines(self, task: str, encoder: str) -> dict[str, str]:
        """Return what a study found about one task and encoder, by kind. The last kind is the main one."""
        found = {
            "behavior": self._models.behavior(task, encoder),
            "known": self._with_caution(self._probes.headline(task, encoder), task),
            "used": self._with_caution(self._models.use(task, encoder), task),
            "route": self._with_caution(self._routes.headline(task, encoder), task),
        }
        return {kind: text for kind, text in found.items() if text}

    def _section(self, task: str) -> Iterator[str]:
        for encoder in self.config.encoders:
            found, probes = self._found[task, encoder], self._probes
            if "behavior" in found:
                yield f"{found['behavior']} {self._models.by_condition(task, encoder)}".rstrip()
            yield from (found[kind] for kind in ("known", "used") if kind in found)
            details = [*probes.details(task, encoder), *probes.transfers(task, encoder)]
            details += [*self._models.details(task, encoder), *self._routes.details(task, encoder)]
            yield from (self._with_caution(text, task) for text in details)

    def _featured_encoders(self) -> list[str]:
        """Return the encoders that the opening names: the two ends of each series, and last those without context.

        In a study of behavior alone, those without a score come last.
        """
        encoders = list(self.config.encoders)
        for members in self.config.series.values():
            by_label = {label: encoder for encoder, label in members.items()}
            ordered = [by_label[label] for label in place_members(members).places]
            ends = list(dict.fromkeys([ordered[0], ordered[-1]]))
            encoders = [*ends, *(encoder for encoder in encoders if encoder not in members)]
        if not self.config.probed_tasks:
            behavior = self.results.tables["behavior"]
            unscored = behavior.encoder[(behavior.task == self.lead_task) & behavior.accuracy.isna()].tolist()
            return sorted(encoders, key=unscored.__contains__)[:MOST_ENCODERS]
        contexts = self.results.contexts
        return sorted(encoders, key=lambda encoder: contexts.get(encoder) == "none")[:MOST_ENCODERS]

    def _main_result(self, encoders: list[str]) -> list[str]:
        """Return the main finding of the first encoders or, if there is only one, its two main findings."""
        found = [list(own.values()) for encoder in encoders if (own := self._found[self.lead_task, encoder])]
        return found[0][-MAIN_FINDINGS:] if len(found) == 1 else [own[-1] for own in found[:MAIN_FINDINGS]]

    def _other_results(self, encoders: list[str]) -> Iterator[str]:
        """Yield each task's findings in a small study, and otherwise each encoder's sum over the tasks."""
        tasks = self.config.tasks
        if len(tasks) == 1 or len(tasks) * len(encoders) <= MOST_PAIRS:
            for task in tasks:
                for encoder in encoders:
                    yield from self._own(task, encoder, *self._found[task, encoder])
        else:
            for encoder in encoders:
                yield from self._sums(encoder, [task for task in tasks if task not in self._cautions])
            if failed := [quoted(self._titles[task]) for task in self._cautions]:
                yield f"These sums leave out the tasks that failed a check: {listed(failed, at_most=3)}."
            for kind in ("used", "route"):
                yield from self._first_tasks(encoders[:MAIN_FINDINGS], kind)
        transfers = [
            self._titled(self._with_caution(text, task), task)
            for task in tasks
            for encoder in encoders
            for text in self._probes.transfers(task, encoder)
        ]
        yield from transfers[:MOST_OF_A_KIND]

    def _sums(self, encoder: str, tasks: list[str]) -> Iterator[str]:
        """Sum up probes and behavior over the tasks. The sum of one task is its own finding."""
        probed = [task for task in tasks if task in self.config.probed_tasks]
        groups = [("known", self._probes.sum_up, group) for group in self._probes.alike(encoder, probed)]
        groups.append(("behavior", self._models.sum_up, self._models.scored_tasks(encoder, tasks)))
        for kind, sum_up, group in groups:
            if len(group) > 1:
                yield sum_up(encoder, group)
            elif group:
                yield from self._own(group[0], encoder, kind)

    def _first_tasks(self, encoders: list[str], kind: str) -> Iterator[str]:
        """Yield a kind of finding that no sum would make clear, for the first tasks that have it."""
        tasks = [task for task in self.config.tasks if any(kind in self._found[task, each] for each in encoders)]
        for task in tasks[:MOST_PAIRS]:
            for encoder in encoders:
                yield from self._own(task, encoder, kind)
        if rest := tasks[MOST_PAIRS:]:
            yield f"The report's sections have such findings for {counted(len(rest), 'more task')}."

    def _own(self, task: str, encoder: str, *kinds: str) -> Iterator[str]:
        """Yield one task's findings of these kinds, unless the main result has them."""
        for kind in kinds:
            text = self._found[task, encoder].get(kind)
            if text and not (task == self.lead_task and text in self._main):
                yield self._titled(text, task)

    def _same_weights(self) -> Iterator[str]:
        """A flat curve means nothing between members with the same weights, so that is said before any number."""
        for name, members in self.config.series.items():
            weights = self.results.tables["members"].set_index("encoder").weights.to_dict()
            if same := same_weights(members, weights):
                yield f"In {self.config.encoder_definitions[name].title or name}, {name_same_weights(same)}"

    def _titled(self, text: str, task: str) -> str:
        """Put a task's title before its finding, unless there is only one task or the finding names it already."""
        title = self._titles[task]
        is_named = title == capitalized(label := label_name(self.results, task)) and label in text
        return text if is_named or len(self.config.tasks) == 1 else f"{title}: {text}"

    def _with_caution(self, text: str, task: str) -> str:
        return f"{text} {self._cautions[task]}" if text and task in self._cautions else text

    def _reading_note(self) -> str:
        """Say what the claims rest on, and explain those terms that the findings use."""
        units = []
        for task in self.results.tasks(self.config.tasks).values():
            unit = "contexts" if task.has_targets and task.is_identity else terms_of(task).units
            units.append("target words" if unit == "words" else unit)
        parts = [
            f"Claims rest on 95% confidence intervals from resampling the {listed(distinct(units), last='or')}. "
            "The intervals are not corrected for multiple comparisons."
        ]
        said = " ".join([*self.main, *self.more, *(text for own in self.by_task.values() for text in own)])
        if re.search(r"\(-?[\d.]+ to -?[\d.]+\)", said):
            parts.append("A range in parentheses is such an interval.")
        if terms := [quoted(term) for term in ("not shown", "undecided") if term in said]:
            parts.append(f"A finding of {listed(terms, last='or')} is no proof of absence.")
        return " ".join([*parts, *definitions(self.results)])
