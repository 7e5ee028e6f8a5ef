"""Which findings open the report and findings.json, and which go into each task's section.

Their sentences are in probe_findings.py, model_findings.py, route_findings.py and comparison_findings.py. A new kind of
finding about one task and encoder gets its place in `Findings._headlines` or `Findings._details`.
"""

from collections.abc import Iterator

from neighborprobe.analysis.results import Results
from neighborprobe.figures.members import name_same_weights, place_members, same_weights
from neighborprobe.report.checks import probe_cautions
from neighborprobe.report.comparison_findings import describe_comparisons, describe_replication
from neighborprobe.report.model_findings import ModelFindings
from neighborprobe.report.names import scored_example, task_titles
from neighborprobe.report.probe_findings import ProbeFindings
from neighborprobe.report.route_findings import RouteFindings
from neighborprobe.report.wording import listed, one_line, quoted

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
        main = self._main_result(encoders)
        more = [*describe_replication(results), *self._other_results(encoders), *comparisons[:MOST_OF_A_KIND]]
        self.main = list(map(one_line, [*self._same_weights(), *main]))
        self.more = [one_line(text) for text in more if text not in main]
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

    def _details(self, task: str, encoder: str) -> Iterator[str]:
        for text in (*self._probes.details(task, encoder), *self._probes.transfers(task, encoder)):
            yield self._with_caution(text, task)
        yield from self._models.details(task, encoder)
        yield from self._routes.details(task, encoder)

    def _section(self, task: str) -> Iterator[str]:
        for encoder in self.config.encoders:
            yield from self._found[task, encoder].values()
            yield from self._details(task, encoder)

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
                yield from (self._titled(text, task) for each in encoders for text in self._found[task, each].values())
        else:
            sound = [task for task in tasks if task not in self._cautions]
            for encoder in encoders:
                yield from self._probes.overview(encoder, [task for task in sound if task in self.config.probed_tasks])
                yield from self._models.overview(
                    encoder, [task for task in sound if task in self.results.design.predicting_tasks]
                )
            routes = [
                self._titled(self._found[task, encoder]["route"], task)
                for task in tasks[1:]
                for encoder in encoders
                if "route" in self._found[task, encoder]
            ]
            yield from routes[:MOST_PAIRS]
            if failed := [quoted(self._titles[task]) for task in self._cautions]:
                yield f"These sums leave out the tasks that failed a check: {listed(failed, at_most=3)}."
        transfers = [
            self._titled(self._with_caution(text, task), task)
            for task in tasks
            for encoder in encoders
            for text in self._probes.transfers(task, encoder)
        ]
        yield from transfers[:MOST_OF_A_KIND]

    def _same_weights(self) -> Iterator[str]:
        """A flat curve means nothing between members with the same weights, so that is said before any number."""
        for name, members in self.config.series.items():
            weights = self.results.tables["members"].set_index("encoder").weights.to_dict()
            if same := same_weights(members, weights):
                yield f"In {self.config.encoder_definitions[name].title or name}, {name_same_weights(same)}"

    def _titled(self, text: str, task: str) -> str:
        return text if task == self.lead_task else f"{self._titles[task]}: {text}"

    def _with_caution(self, text: str, task: str) -> str:
        return f"{text} {self._cautions[task]}" if text and task in self._cautions else text

    def _reading_note(self) -> str:
        task, parts = self.results.task(self.lead_task), []
        if task.sentences.positions and not task.real_text:
            example = quoted(task.sentences.texts[scored_example(self.results, self.lead_task)])
            parts.append(f"A quoted word stands for its place in the task's sentences, as in {example}")
        if self.config.probed_tasks:
            parts.append(
                "Claims go by 95% intervals over words, which brackets give. They are not corrected for their number. "
                f"{quoted('Not shown')} and {quoted('undecided')} do not mean absent."
            )
        else:
            parts.append(
                "Claims go by the 95% intervals in brackets. They are not corrected for their number. "
                f"{quoted('Not shown')} does not mean that a model cannot do a task."
            )
        return " ".join(parts)
