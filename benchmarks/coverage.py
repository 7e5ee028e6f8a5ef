"""How often intervals over words hold the truth, when real probes are cross-validated on planted vectors.

A vector is its label's signal, plus noise of its target word, plus noise of its sentence. Each study draws new words,
and probes two encoders that have the same signal and share half of their noise. So any difference between the two is a
false alarm. The truth is the probes' accuracy on further new words, averaged over all studies.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.pages import markdown_table
from neighborprobe.analysis.chance import p_above_chance
from neighborprobe.analysis.comparisons import contrast
from neighborprobe.analysis.intervals import LEVEL, TAIL, Floats, Sample, estimate, probe_sample
from neighborprobe.analysis.task import Task
from neighborprobe.probe.schedules import recipes_for
from neighborprobe.probe.training import ProbeSettings, Trainer, on_threads
from neighborprobe.stimuli.folds import deal_folds, with_folds
from neighborprobe.storage.runs import NO_ANSWER
from neighborprobe.storage.sentences import Sentences

FOLDS, WIDTH, SENTENCES, NEW_WORDS = 5, 48, 800, 200
# The signals aim at about these accuracies.
AIMS = (50, 62, 77, 90, 99)


@dataclass(frozen=True)
class Design:
    """A task of two labels, and the probes that are trained on it.

    Attributes:
        groups: The number of groups of near-duplicates, whose words share half of their noise.
        is_matched: Whether sentences come in pairs that share half of their noise. If not, words have Zipfian counts.
        sentence_noise: Its standard deviation, where that of the words' noise is 1.
        share: The share of the studies that this design gets, since some probes take much longer.
    """

    words: int
    groups: int
    is_matched: bool = True
    sentence_noise: float = 1.0
    hidden: tuple[int, ...] = ()
    runs: int = FOLDS
    share: float = 1.0

    @cached_property
    def task(self) -> Task:
        """Words 0 and 1 are partners with different labels, and so on."""
        frequencies = np.ones(self.words // 2) if self.is_matched else 1 / np.arange(2, self.words // 2 + 2)
        counts = np.ceil(frequencies / frequencies.sum() * SENTENCES / 2 - 1e-9).astype(int)
        partners, labels = np.repeat(np.arange(len(counts)), 2 * counts), np.tile([0, 1], counts.sum())
        families = partners % (self.groups // 2)
        contexts = np.arange(len(labels)) // (2 if self.is_matched else 1)
        columns = {"label": labels, "target_lemma": 2 * partners + labels, "target_group": 2 * families + labels}
        named = {name: column.astype(str).tolist() for name, column in columns.items()}
        texts = [f"w{word} c{context}" for word, context in zip(named["target_lemma"], contexts, strict=True)]
        table = Sentences(texts, ["target"], np.zeros((len(texts), 1), dtype=np.int64), named)
        kept_together = families.astype(str).tolist() if self.is_matched else named["target_group"]
        folds = deal_folds(kept_together, [[label] for label in named["label"]], [1] * FOLDS, seed=0)
        return Task(with_folds(table, folds), ["target"], real_text=not self.is_matched)

    def signal(self, aim: float) -> float:
        """Return the distance of a label's mean from zero at which a nearest-mean classifier scores about `aim`."""
        needed = special.ndtri(aim / 100) ** 2 * (1 + self.sentence_noise**2)
        return float(np.sqrt((needed + np.sqrt(needed**2 + 8 * needed * WIDTH / self.groups)) / 2))

    def noise(self, rng: np.random.Generator) -> Floats:
        """Draw the noise of every sentence, for new words."""

        def shared_by(*sets: np.ndarray) -> Floats:
            parts = [rng.normal(size=(numbers.max() + 1, WIDTH))[numbers] for numbers in sets]
            return np.asarray(np.sum(parts, axis=0) / np.sqrt(len(sets)))

        task = self.task
        of_sentences = shared_by(task.contexts, np.arange(len(task.labels)))
        return shared_by(task.words, task.units) + self.sentence_noise * of_sentences

    def probe(self, noise: Floats, aim: float, rng: np.random.Generator) -> tuple[Sample, float]:
        """Cross-validate one encoder, and return its answers and its probes' accuracy on new words."""
        task, settings = self.task, ProbeSettings(self.hidden)
        means = np.outer([-1, 1], np.full(WIDTH, self.signal(aim) / np.sqrt(WIDTH)))
        vectors, new_labels = noise + means[task.labels], np.arange(NEW_WORDS) % 2
        new_vectors = np.hypot(1, self.sentence_noise) * rng.normal(size=(NEW_WORDS, WIDTH)) + means[new_labels]
        # An MLP is spared its pilot, which would triple the time.
        recipe = recipes_for(self.hidden, 2)[0] if self.hidden else None
        predictions, on_new_words = np.full((self.runs, len(vectors)), NO_ANSWER), []
        for fold in range(FOLDS):
            train, test = task.sentences.training_rows(fold), task.test_folds == fold
            runs = np.arange(fold, self.runs, FOLDS)
            trainer = Trainer(vectors[train], task.labels[train], 2, settings, recipe)
            probes = trainer.train(rng.integers(2**31, size=len(runs)).tolist())
            answers = probes.predict(np.vstack([vectors[test], new_vectors]))
            predictions[np.ix_(runs, test)] = answers[:, :-NEW_WORDS]
            on_new_words.append(100 * np.mean(answers[:, -NEW_WORDS:] == new_labels))
        sample = probe_sample(task, task.tested, predictions, seed=0, probes=int(rng.integers(2**31)))
        return sample, float(np.mean(on_new_words))

    def studies(self, aim: float, count: int, seed: int) -> Iterator[list[tuple[Sample, float]]]:
        """Yield what `probe` returns for the two encoders of each study."""
        rng = np.random.default_rng([seed, int(aim), self.words, self.groups, self.runs, len(self.hidden)])
        for _ in range(count):
            shared = self.noise(rng)
            with on_threads(1):
                encoders = [self.probe((shared + self.noise(rng)) / np.sqrt(2), aim, rng) for _ in range(2)]
            yield encoders


DESIGNS = {
    "100 words": Design(100, 100),
    "100 words in 40 groups, little sentence noise": Design(100, 40, sentence_noise=0.4),
    "20 words": Design(20, 20),
    "100 Zipfian words, unmatched, 12 runs": Design(100, 100, is_matched=False, runs=12, share=0.5),
    "100 words, MLP": Design(100, 100, hidden=(128,), share=0.4),
}


def judge(studies: Iterator[list[tuple[Sample, float]]]) -> pd.DataFrame:
    """Return a row for each encoder of each study, all of which have one design and one signal."""
    rows = []
    for encoders in studies:
        found = contrast(encoders[0][0], encoders[1][0])
        for sample, on_new_words in encoders:
            accuracy = estimate(sample)
            unwidened = estimate(replace(sample, is_fitted=False))
            own = *accuracy[:3], unwidened.low, unwidened.high, on_new_words, p_above_chance(sample, accuracy)
            rows.append((*own, found.difference, found.high - found.low, found.p))
    columns = ["accuracy", "low", "high", "unwidened_low", "unwidened_high", "truth", "p_chance"]
    columns += ["difference", "difference_width", "p"]
    table = pd.DataFrame(rows, columns=columns)
    table["truth"] = table.truth.mean()
    miss, normal_width = table.truth - table.accuracy, -2 * special.ndtri(TAIL)
    return table.assign(
        is_covered=table.truth.between(table.low, table.high),
        is_covered_unwidened=table.truth.between(table.unwidened_low, table.unwidened_high),
        width=table.high - table.low,
        # An oracle knows how far the numbers of repeated studies lie from the truth.
        oracle_width=normal_width * np.sqrt((miss**2).mean()),
        oracle_difference_width=normal_width * np.sqrt((table.difference**2).mean()),
    )


def benchmark_coverage(studies: int = 100, seed: int = 1, designs: Mapping[str, Design] = DESIGNS) -> pd.DataFrame:
    return pd.concat(
        judge(design.studies(aim, max(round(studies * design.share), 2), seed)).assign(design=name, aim=aim)
        for name, design in designs.items()
        for aim in AIMS
    )


def format_report(table: pd.DataFrame) -> str:
    def row(name: str, own: pd.DataFrame) -> list[str]:
        return [
            name,
            f"{len(own):,}",
            f"{own.is_covered.mean():.1%}",
            f"{own.is_covered_unwidened.mean():.1%}",
            f"{own.width.mean():.1f} ({own.oracle_width.mean():.1f})",
            f"{(own.p < LEVEL).mean():.1%}",
            f"{own.difference_width.mean():.1f} ({own.oracle_difference_width.mean():.1f})",
        ]

    rows = [row(str(name), own) for name, own in table.groupby("design", sort=False)]
    header = ["", "intervals", "coverage", "if folds were independent", "width (oracle's)", "false differences"]
    at_chance = table.p_chance[table.aim == 50]
    at_one_signal = table.groupby(["design", "aim"])
    most_false = at_one_signal.p.apply(lambda p: (p < LEVEL).mean()).max()
    return markdown_table([*header, "their width (oracle's)"], rows) + (
        f"\nEach row pools {len(AIMS)} strengths of signal. At any one, the lowest coverage is "
        f"{at_one_signal.is_covered.mean().min():.0%}, and the highest share of false differences {most_false:.0%}. "
        f"Of {len(at_chance):,} cells without a signal, {(at_chance < LEVEL).mean():.1%} are called above chance.\n"
    )
