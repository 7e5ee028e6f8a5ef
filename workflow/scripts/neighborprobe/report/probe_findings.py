"""What the probes found, in sentences. Each function yields a task and a finding about it."""

from collections.abc import Iterator

from neighborprobe.analysis.summary import CELL
from neighborprobe.report.checks import probe_cautions
from neighborprobe.report.estimates import Estimate, accuracy, difference, highest, spread, verdict
from neighborprobe.report.study import Row, Study, deepest, grouped, having, number
from neighborprobe.report.wording import counted, listed, part_of, plural, quoted

Findings = Iterator[tuple[str, str]]
GAIN = "the gain over the context-free baseline"


class ProbeFindings:
    """Layer and classifier are fixed beforehand, so that no headline is the best of many cells."""

    def __init__(self, study: Study) -> None:
        self.study, self.cautions = study, probe_cautions(study)
        self.cells = grouped(having(study.main_rows("summary"), "accuracy"), "task", "encoder")
        self._vetoed = set(grouped(study.rows("chance", above_chance="False"), *CELL))

    def headlines(self) -> Findings:
        for (task, encoder), rows in self.cells.items():
            rows = deepest(rows)
            yield task, self._about(task, rows[0], self._headline(task, encoder, rows))

    def by_encoder(self) -> Iterator[str]:
        """For a study with too many headlines. Tasks that failed a check are not counted."""
        probed = {encoder for _, encoder in self.cells}
        for encoder in (each for each in self.study.contexts if each in probed):
            rows = [
                row
                for (task, own), cells in self.cells.items()
                if own == encoder and task not in self.cautions
                for row in self._of_interest(deepest(cells))
            ]
            for is_gain in (False, True):
                if own := [row for row in rows if self._goes_by_gain(row) == is_gain]:
                    estimates = [self._estimate(row, f"{quoted(row['position'])} in {row['task']}") for row in own]
                    tasks = counted(len(grouped(own, "task")), "task") + " without matched pairs" * is_gain
                    text = verdict(estimates, GAIN if is_gain else "accuracy", self._noun(own), names_the_rest=False)
                    yield f"{self.study.title(encoder)}, layer {own[0]['layer']}, over {tasks}: {text}"
            if not rows and self.study.contexts[encoder] == "none":
                yield f"{self.study.title(encoder)} sees no context, so it says only what a word's own form gives away."
        if self.cautions:
            yield f"These counts leave out the tasks that failed a check: {listed(self.cautions, at_most=5)}."

    def in_brief(self, task: str, encoder: str) -> str:
        """The headline's count and its highest value. Empty if the encoder did not probe the task."""
        if not (cells := self.cells.get((task, encoder))):
            return ""
        rows = deepest(cells)
        if not (others := self._of_interest(rows)):
            return f"layer {rows[0]['layer']}, {self._headline(task, encoder, rows)}"
        estimates = [self._estimate(row) for row in others]
        subject, floor = self._measure(others[0])
        places = part_of(sum(each.is_above for each in estimates), len(estimates), self._noun(others))
        return (
            f"layer {rows[0]['layer']}, {subject} is shown to be above {floor} at {places}, "
            f"and reaches {highest(estimates).placed}."
        )

    def gains(self) -> Findings:
        """Of matched sentences. Without matched pairs the gain is the headline."""
        for (task, _), rows in self.cells.items():
            if not self.study.tasks[task].real_text and (rows := having(self._of_interest(deepest(rows)), "gain")):
                estimates = [difference(self.study, row, "gain") for row in rows]
                yield task, self._about(task, rows[0], verdict(estimates, GAIN, self._noun(rows)))

    def layers(self) -> Findings:
        for (task, encoder), rows in self.cells.items():
            rows = self._of_interest(rows)
            if len(by_layer := grouped(rows, "layer")) > 1:
                estimates = [self._estimate(row, f"{quoted(row['position'])} in layer {row['layer']}") for row in rows]
                shown = [int(row["layer"]) for row, each in zip(rows, estimates, strict=True) if each.is_above]
                subject, floor = self._measure(rows[0])
                text = f"over {len(by_layer)} layers, {subject} at the {plural(self._noun(rows))} peaks with "
                peak = highest(estimates)
                ties = sum(each.value == peak.value for each in estimates) - 1
                text += peak.placed + f", and is as high in {counted(ties, 'more cell')}" * bool(ties) + "."
                if shown:
                    text += f" The lowest probed layer in which it is shown to be above {floor} is {min(shown)}."
                yield task, self._cautioned(f"{task}, {self.study.title(encoder)}: {text}", task)

    def classifiers(self) -> Findings:
        others = (row for row in self.study.rows("summary") if row["classifier"] != self.study.classifier)
        for (task, _, name), rows in grouped(having(others, "accuracy"), "task", "encoder", "classifier").items():
            if rows := self._of_interest(deepest(rows)):
                yield task, self._about(task, rows[0], f"with the {name} probe, {self._verdict(rows)}")

    def conditions(self) -> Findings:
        measured = having(self.study.main_rows("conditions"), "accuracy")
        for (task, _), rows in grouped(measured, "task", "encoder").items():
            positions = grouped(self._of_interest(deepest(rows)), "position").values()
            if not (several := [own for own in positions if len(own) > 1]):
                continue
            ranked = (sorted(own, key=lambda row: number(row, "accuracy")) for own in several)
            own = max(ranked, key=lambda own: number(own[-1], "accuracy") - number(own[0], "accuracy"))
            ends = [f"{accuracy(self.study, row)} in {quoted(row['condition'])}" for row in (own[0], own[-1])]
            if own[0]["accuracy"] == own[-1]["accuracy"]:
                text = f"the conditions have the same accuracy at the {plural(self._noun(own))}."
            else:
                text = (
                    f"the conditions' accuracies are furthest apart at {quoted(own[0]['position'])}, from "
                    f"{' to '.join(ends)}. Only a comparison can show that they differ."
                )
            yield task, self._about(task, own[0], text)

    def transfers(self) -> Findings:
        measured = having(self.study.main_rows("transfer"), "accuracy")
        for (source, task, _), rows in grouped(measured, "trained_on", "task", "encoder").items():
            rows = deepest(rows)
            others = self._of_interest(rows)
            # The test against chance is about the task's own probes.
            estimates = [self._estimate(row)._replace(is_vetoed=False) for row in others or rows]
            subject = GAIN if self._goes_by_gain(rows[0]) else "accuracy"
            text = verdict(estimates, subject, self._noun(others) if others else "probed word")
            if self.study.tasks[task].real_text and subject != GAIN:
                text += " Without matched pairs that is no evidence of context."
            if drops := [difference(self.study, row, "drop") for row in having(others or rows, "drop")]:
                text += f" The largest drop from their accuracy on {source} is {highest(drops).placed}."
            found = self._about(task, rows[0], f"with the probes of {source}, {text}")
            yield task, self._cautioned(found, source)

    def _headline(self, task: str, encoder: str, rows: list[Row]) -> str:
        study, own = self.study, self.study.tasks[task]
        if own.real_text and not self._goes_by_gain(rows[0]):
            found = spread([accuracy(study, row) for row in rows], with_chance=True)
            return f"there is no gain, so accuracy may show only what the words' own forms give away, {found}."
        others = self._of_interest(rows)
        parts = [self._verdict(others)] if others else []
        if not others and own.telling:
            has_controls = study.blind(task, encoder)
            parts.append("the other words cannot see the target." if has_controls else "no other word counts.")
        for row in rows:
            if row["position"] == study.target(task):
                found = f"the gain is {self._estimate(row)}, and " * own.real_text
                estimate = accuracy(study, row)
                chance = f", against a chance of {estimate.chance}" * (own.real_text or not others)
                parts.append(f"At the target, {estimate.place}, {found}accuracy is {estimate}{chance}.")
        if (revealing := own.telling[1:]) and not own.real_text:
            parts.append(
                f"Words whose own form may give the label away are left out: {listed(map(quoted, revealing))}."
            )
        return " ".join(parts)

    def _verdict(self, rows: list[Row]) -> str:
        feature = self.study.feature(rows[0]["task"])
        subject = GAIN if self._goes_by_gain(rows[0]) else f"accuracy for {quoted(feature)}" if feature else "accuracy"
        return verdict([self._estimate(row) for row in rows], subject, self._noun(rows))

    def _measure(self, row: Row) -> tuple[str, str]:
        """What is judged, and against what."""
        return (GAIN, "zero") if self._goes_by_gain(row) else ("accuracy", "chance")

    def _goes_by_gain(self, row: Row) -> bool:
        return self.study.tasks[row["task"]].real_text and bool(row.get("gain"))

    def _estimate(self, row: Row, place: str = "") -> Estimate:
        if self._goes_by_gain(row):
            return difference(self.study, row, "gain", place)
        return accuracy(self.study, row, place)._replace(is_vetoed=tuple(row[key] for key in CELL) in self._vetoed)

    def _of_interest(self, rows: list[Row]) -> list[Row]:
        """The cells of one task and encoder that can owe the label to context, and to nothing else."""
        task, encoder = rows[0]["task"], rows[0]["encoder"]
        own = self.study.tasks[task]
        if own.real_text:
            return [row for row in having(rows, "gain") if row["position"] != self.study.target(task)]
        return [row for row in rows if row["position"] not in (*own.telling, *self.study.blind(task, encoder))]

    def _noun(self, rows: list[Row]) -> str:
        """Says which words `_of_interest` has left."""
        tasks, encoder = {name: self.study.tasks[name] for (name,) in grouped(rows, "task")}, rows[0]["encoder"]
        if not all(task.telling for task in tasks.values()):
            return "probed word"
        is_narrowed = any(not task.real_text and self.study.blind(name, encoder) for name, task in tasks.items())
        return "other word| that can see the target" if is_narrowed else "other word"

    def _about(self, task: str, row: Row, text: str) -> str:
        return self._cautioned(f"{task}, {self.study.title(row['encoder'])}, layer {row['layer']}: {text}", task)

    def _cautioned(self, text: str, task: str) -> str:
        return f"{text} {self.cautions[task]}" if task in self.cautions else text
