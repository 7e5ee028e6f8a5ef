"""Planted result tables of any shape, and every kind of figure drawn from them."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd

from neighborprobe.config.study import FigureSettings
from neighborprobe.figures.content import TaskDisplay
from neighborprobe.figures.figure import plot_accuracies
from neighborprobe.figures.gain import plot_gains
from neighborprobe.figures.heatmaps import plot_layer_maps, plot_use_maps
from neighborprobe.figures.layout import Appearance
from neighborprobe.figures.replication import plot_comparison

WORDS = {"det1": "The", "subject": "refugee", "verb": "corrected", "det2": "the", "object": "stepmother"}


@dataclass(frozen=True)
class Shape:
    layers: dict  # of each encoder, by its name
    words: dict = field(default_factory=WORDS.copy)  # the second is the target
    features: tuple = ("number",)
    are_conditions: bool = False
    has_gaps: bool = False  # some sentences lack a word, and none has the last
    reach: int = 0  # of the figure of gains
    methods: tuple = ("whole",)
    title: str = "The subject's number"

    @property
    def names(self):
        return {name.lower(): name for name in self.layers}

    @property
    def tasks(self):
        positions = list(self.words)
        sizes = {name: (37 * (len(positions) - 1 - i), 50.0 + i) for i, name in enumerate(positions) if self.has_gaps}
        if sizes:
            sizes[positions[-1]] = (0, np.nan)
        whole = TaskDisplay("task", "number", self.words, positions[:2][-1], 50, 200, sizes)
        return [
            replace(whole, name=f"task{i}", feature=name, condition_of=whole if self.are_conditions else None)
            for i, name in enumerate(self.features)
        ]

    def summary(self):
        """Accuracy rises with depth, and falls with the distance from the target."""
        series = [(name.lower(), layer) for name, layers in self.layers.items() for layer in layers]
        cells = product(self.tasks, series, self.words)
        rows = pd.DataFrame(
            [(task.name, *key, position) for task, key, position in cells],
            columns=["task", "encoder", "layer", "position"],
        )
        rng, number = np.random.default_rng(0), {name: pd.factorize(rows[name])[0] for name in rows}
        distance = abs(number["position"] - 1)
        height = 48 / (1 + (0.4 * number["task"] + 0.13 * number["encoder"]) * np.minimum(distance, 2))
        accuracy = 50 + height * (1 - np.exp(-rows.layer / (1 + distance)) * (distance > 0)) + rng.random(len(rows))
        if self.has_gaps:
            accuracy[rows.position == list(self.words)[-1]] = np.nan
        rows = rows.assign(classifier="linear", runs=3, accuracy=accuracy, ci_low=accuracy - 1, ci_high=accuracy + 0.5)
        rows["above_chance"] = accuracy > 61
        return rows.assign(word_ci_low=accuracy - 11, word_ci_high=accuracy + 0.3 * (100 - accuracy))

    def first_task(self):
        return self.summary().query("task == 'task0'")

    def effects(self):
        rows = self.first_task().merge(pd.Series(self.methods, name="method"), how="cross")
        effect = np.random.default_rng(0).normal(size=len(rows)) * np.where(rows.method.str.contains("random"), 0.1, 6)
        verdict = np.select([effect > 1, effect > -1, effect > -5], ["used", "unused", "undecided"], "cannot_matter")
        rows = rows.assign(effect=effect, ci_low=effect - 1, ci_high=effect + 2, verdict=verdict)
        return rows.assign(sentences=200, unaligned=12)

    def gains(self, appearance):
        target = self.tasks[0].target
        offsets = {f"at{n}" if n else target: n for n in range(-self.reach, self.reach + 1) if self.reach}
        rows = replace(self, words=self.words | dict.fromkeys(offsets, "")).first_task()
        rows = rows.assign(gain=rows.accuracy - 75, baseline_accuracy=75.0, sentences=1234)
        rows = rows.assign(gain_ci_low=rows.gain - 6, gain_ci_high=rows.gain + 4)
        return plot_gains(rows, self.tasks[0], offsets, appearance)

    def comparison(self):
        rows = self.summary().drop_duplicates(["task", "encoder", "position"], keep="last")
        rows = rows.assign(task=rows.task.map({task.name: task.feature for task in self.tasks}), dropped=1)
        rows["published"] = rows.accuracy - 20 * np.random.default_rng(0).random(len(rows))
        lower = rows.assign(**{name: rows[name] - 9 for name in rows if name == "accuracy" or "ci_" in name})
        both = pd.concat([rows.assign(protocol="corrected"), lower.assign(protocol="as_released")], ignore_index=True)
        return both.assign(unfiltered=both.accuracy - 4)

    def appearance(self, interval="words", **settings):
        return Appearance(self.names, self.title, interval, FigureSettings(**settings))

    def draw(self, kind, width="two_columns"):
        task, appearance = self.tasks[0], self.appearance(width=width, layers="bars" if kind == "bars" else "curves")
        if kind == "layers":
            return plot_layer_maps(self.first_task(), task, appearance)
        if kind == "use":
            tables = {"summary": self.first_task(), "interventions": self.effects()}
            tables["use"] = self.effects().assign(readable=True)
            scores = {"accuracy": 61.0, "pair_accuracy": 70.0, "does_task": False}
            tables["behavior"] = pd.DataFrame({"encoder": list(self.names)} | scores)
            example = " ".join(self.words.values()) + " ___   →   is, not are"
            return plot_use_maps(tables, task, example, appearance, "log-odds")
        if kind == "gain":
            return self.gains(appearance)
        if kind == "comparison":
            return plot_comparison(self.comparison(), appearance)
        return plot_accuracies(self.summary(), self.tasks, appearance)
