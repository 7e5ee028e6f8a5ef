"""The paper's empirical claims, each as a test on mean accuracies.

A test names two figures, and holds if the first exceeds the second. Its thresholds stand for the paper's words.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neighborprobe.config.release import POSITIONS

NEAR_PERFECT, STRONG, WELL_ABOVE_CHANCE = 95, 90, 20
# In points: what counts as a difference, as the same, and as chance (released test sets are not quite balanced).
GAP, SIMILAR, CHANCE_BAND = 3, 5, 10
# Between two accuracies this high, there is no room for a difference.
CEILING = 100 - GAP

BERT, ELMO, GPT, GLOVE = ("bert",), ("elmo",), ("gpt",), ("glove",)
CONTEXTUAL = BERT + ELMO + GPT
NOUN, VERB = "number gender animacy", "tense dynamic causative"
ALL, AFTER_SUBJECT = " ".join(POSITIONS), "subject verb det2 object"
OFF_SUBJECT, OFF_OBJECT, OFF_VERB = "det1 verb det2 object", "det1 subject verb det2", "det1 subject det2 object"

# From a prefix of task names, features, positions and perhaps another encoder or classifier, to the accuracies.
Read = Callable[..., np.ndarray]


class Claim(NamedTuple):
    section: int
    claim: str
    test: str
    encoders: tuple[str, ...]
    figures: Callable[[Read], tuple[float, float]]
    sides: Callable[[Read], tuple[float, ...]] | None = None  # the accuracies that it contrasts, if it does


def _at_least(section: int, claim: str, encoders: tuple[str, ...], bound: float, *cells: str) -> Claim:
    test = f"the lowest of {_name(cells)} is above {bound}"
    return Claim(section, claim, test, encoders, lambda read: (read(*cells).min(), bound))


def _exceeds(section: int, claim: str, encoders: tuple[str, ...], high: tuple[str, ...], low: tuple[str, ...]) -> Claim:
    def sides(read: Read) -> tuple[float, float]:
        return read(*high).mean(), read(*low).mean()

    test = f"the mean of {_name(high)} less that of {_name(low)} is above {GAP}"
    return Claim(section, claim, test, encoders, lambda read: (np.subtract(*sides(read)), GAP), sides)


def _below(section: int, claim: str, encoders: tuple[str, ...], bound: float, *cells: str) -> Claim:
    test = f"{bound} is above the mean of {_name(cells)}"
    return Claim(section, claim, test, encoders, lambda read: (bound, read(*cells).mean()))


def _uniform(section: int, claim: str, encoders: tuple[str, ...], *cells: str) -> Claim:
    test = f"{SIMILAR} is above the mean absolute distance of {_name(cells)} from their mean"
    return Claim(section, claim, test, encoders, lambda read: (SIMILAR, np.abs(_centred(read(*cells))).mean()))


def _same_shape(section: int, claim: str, encoders: tuple[str, ...], *pair: tuple[str, ...]) -> Claim:
    def distance(read: Read) -> float:
        return float(np.abs(_centred(read(*pair[0]) - read(*pair[1]))).mean())

    test = f"{SIMILAR} is above the mean absolute difference of {' and '.join(map(_name, pair))}, each less its mean"
    return Claim(section, claim, test, encoders, lambda read: (SIMILAR, distance(read)))


def _centred(accuracies: np.ndarray) -> np.ndarray:
    return accuracies - accuracies.mean()


def _ranks(section: int, claim: str, encoders: tuple[str, ...], high: tuple[str, ...], low: tuple[str, ...]) -> Claim:
    def means(read: Read, prefix: str, features: str, positions: str) -> list[float]:
        return [read(prefix, feature, positions).mean() for feature in features.split()]

    def sides(read: Read) -> tuple[float, float]:
        return min(means(read, *high)), max(means(read, *low))

    test = f"each feature's mean in {_name(high)} is above each one's in {_name(low)}"
    return Claim(section, claim, test, encoders, sides, sides)


def _alike(section: int, claim: str, encoders: tuple[str, ...], one: tuple[str, ...], two: tuple[str, ...]) -> Claim:
    test = f"{SIMILAR} is above the mean absolute difference of {_name(one)} and {_name(two)}"
    return Claim(section, claim, test, encoders, lambda read: (SIMILAR, np.abs(read(*one) - read(*two)).mean()))


def _at_chance(section: int, claim: str, encoders: tuple[str, ...], chance: float, *cells: str) -> Claim:
    test = f"{CHANCE_BAND} is above the largest distance of {_name(cells)} from {chance:.0f}"
    return Claim(section, claim, test, encoders, lambda read: (CHANCE_BAND, np.abs(read(*cells) - chance).max()))


def _name(cells: tuple[str, ...]) -> str:
    prefix, features, positions, *other = cells
    where = "all positions" if positions == ALL else positions.replace(" ", ", ")
    return f"{prefix} ({features.replace(' ', ', ')}) at {where}" + "".join(f" with {name}" for name in other)


def _bidirectional_models_agree(read: Read) -> tuple[float, float]:
    # Only from the target on, since GPT is at chance before it by construction.
    own, elmo, gpt = (read("subject", NOUN, AFTER_SUBJECT, name) for name in ("bert", "elmo", "gpt"))
    return min(np.abs(own - gpt).mean(), np.abs(elmo - gpt).mean()), np.abs(own - elmo).mean()


def _subject_means(read: Read) -> tuple[float, ...]:
    return tuple(read("subject", NOUN, AFTER_SUBJECT, name).mean() for name in CONTEXTUAL)


def _number_near_and_far(read: Read) -> tuple[float, ...]:
    tasks = "subject", "distance_subject"
    return tuple(read(task, "number", "object", name).item() for task in tasks for name in CONTEXTUAL)


def _elmo_loses_most_with_distance(read: Read) -> tuple[float, float]:
    elmo, *others = (
        (read("subject", "number", "object", name) - read("distance_subject", "number", "object", name)).item()
        for name in ELMO + BERT + GPT
    )
    return elmo - max(others), GAP


# One claim a line.
# ruff: noqa: E501
# fmt: off
CLAIMS = [
    # The published tables lack the large classifier on the object.
    *(
        _alike(5, f"The {size} classifier gives like results", CONTEXTUAL, ("subject", "gender", OFF_OBJECT), ("subject", "gender", OFF_OBJECT, name))
        for size, name in (("small", "mlp20x3"), ("large", "mlp1024x3"))
    ),
    _at_least(5, "GloVe encodes a subject's own features", GLOVE, 75, "subject", NOUN, "subject"),
    _at_least(5, "GloVe encodes an object's own features", GLOVE, 75, "object", NOUN, "object"),
    _at_least(5, "GloVe encodes a verb's own features", GLOVE, 75, "verb", VERB, "verb"),
    _at_chance(6, "GloVe is at chance off the subject", GLOVE, 50, "subject", NOUN, OFF_SUBJECT),
    _at_chance(6, "GloVe is at chance off the object", GLOVE, 50, "object", NOUN, OFF_OBJECT),
    _at_chance(6, "GloVe is at chance off the verb", GLOVE, 50, "verb", VERB, OFF_VERB),
    _at_chance(6, "GPT is at chance before the subject", GPT, 50, "subject", NOUN, "det1"),
    _at_chance(6, "GPT is at chance before the object", GPT, 50, "object", NOUN, OFF_OBJECT),
    _at_least(6, "Subject features are near-perfect on later words (the text allows a slight fall)", GPT, NEAR_PERFECT, "subject", NOUN, "verb det2 object"),
    _exceeds(6, "Subject animacy dips on the subject itself", GPT, ("subject", "animacy", "verb object"), ("subject", "animacy", "subject")),
    _exceeds(6, "Subject number dips on the subject itself (as the table has it)", GPT, ("subject", "number", "verb object"), ("subject", "number", "subject")),
    _uniform(6, "Subject information is spread evenly", GPT, "subject", NOUN, "verb det2 object"),
    _exceeds(6, "Subject animacy lags behind ELMo's", BERT, ("subject", "animacy", ALL, "elmo"), ("subject", "animacy", ALL)),
    _at_least(6, "Subject number and animacy are strong everywhere", BERT + ELMO, STRONG, "subject", "number animacy", ALL),
    _exceeds(6, "Subject features are weaker on the object", BERT + ELMO, ("subject", "number animacy", OFF_OBJECT), ("subject", "number animacy", "object")),
    _at_least(6, "Subject gender is near-perfect on the subject", BERT, NEAR_PERFECT, "subject", "gender", "subject"),
    _below(6, "Subject gender is only around 75% on other words", BERT, 80, "subject", "gender", OFF_SUBJECT),
    _exceeds(6, "Subject gender is stronger after the subject than up to it", ELMO, ("subject", "gender", "verb det2 object"), ("subject", "gender", "det1 subject")),
    _exceeds(6, "The object holds more about the subject than about itself", GPT, ("subject", NOUN, "object"), ("object", NOUN, "object")),
    _at_least(6, "Object number and animacy are strong everywhere", BERT, STRONG, "object", "number animacy", ALL),
    _at_least(6, "Object number is strong except on the subject", ELMO, STRONG, "object", "number", "det1 verb det2 object"),
    _exceeds(6, "Object animacy is weaker on the subject's words", ELMO, ("object", "animacy", "verb det2 object"), ("object", "animacy", "det1 subject")),
    _exceeds(6, "Object gender is weaker than number and animacy", BERT + ELMO, ("object", "number animacy", OFF_OBJECT), ("object", "gender", OFF_OBJECT)),
    _exceeds(6, "Verb features are weaker than noun features", CONTEXTUAL, ("subject", NOUN, "verb det2 object"), ("verb", VERB, "verb det2 object")),
    _ranks(6, "Causativity is the strongest verb feature", CONTEXTUAL, ("verb", "causative", "verb det2 object"), ("verb", "tense dynamic", "verb det2 object")),
    _ranks(6, "Tense is the strongest verb feature (as the table has it)", BERT, ("verb", "tense", ALL), ("verb", "dynamic causative", ALL)),
    _at_least(6, "Causativity is strong everywhere", BERT + ELMO, STRONG, "verb", "causative", ALL),
    _exceeds(6, "Verb features are stronger on the first determiner than on the subject", ELMO, ("verb", VERB, "det1"), ("verb", VERB, "subject")),
    _exceeds(6, "Causativity is stronger after the verb than on it", GPT, ("verb", "causative", "det2 object"), ("verb", "causative", "verb")),
    _ranks(6, "Dynamic is the weakest verb feature, except on the subject", ELMO, ("verb", "tense causative", OFF_SUBJECT), ("verb", "dynamic", OFF_SUBJECT)),
    _ranks(6, "Tense is the weakest verb feature", BERT, ("verb", "dynamic causative", ALL), ("verb", "tense", ALL)),
    _exceeds(6, "Tense lags behind ELMo's", BERT, ("verb", "tense", ALL, "elmo"), ("verb", "tense", ALL)),
    _alike(7, "Distance leaves the pattern as it is", CONTEXTUAL, ("subject", NOUN, ALL), ("distance_subject", NOUN, ALL)),
    _at_least(7, "With distance, number and animacy stay strong", BERT, STRONG, "distance_subject", "number animacy", ALL),
    _at_least(7, "With distance, number and animacy stay strong except on the object", ELMO, STRONG, "distance_subject", "number animacy", OFF_OBJECT),
    _at_least(7, "With distance, subject features stay strong on later words", GPT, STRONG, "distance_subject", NOUN, "verb det2 object"),
    _exceeds(7, "With distance, animacy still dips on the subject", GPT, ("distance_subject", "animacy", "verb object"), ("distance_subject", "animacy", "subject")),
    _exceeds(7, "With distance, gender is still weaker", BERT, ("distance_subject", "number animacy", OFF_SUBJECT), ("distance_subject", "gender", OFF_SUBJECT)),
    _exceeds(7, "With distance, number drops on the object", ELMO, ("subject", "number", "object"), ("distance_subject", "number", "object")),
    _at_chance(8, "GloVe is at chance on identity off the subject", GLOVE, 100 / 30, "identity", "subject", OFF_SUBJECT),
    _at_chance(8, "GPT is at chance on identity before the subject", GPT, 100 / 30, "identity", "subject", "det1"),
    # The tasks of configs/identity.yaml.
    *(_same_shape(8, f"Identity keeps its pattern with k = {k}", CONTEXTUAL, ("identity", "subject", AFTER_SUBJECT), ("identity", f"subject_{k}", AFTER_SUBJECT)) for k in (10, 100)),
    *(_exceeds(8, f"Identity is weaker with k = {k} than with 30", CONTEXTUAL, ("identity", "subject", AFTER_SUBJECT), ("identity", f"subject_{k}", AFTER_SUBJECT)) for k in (10, 100)),
    _at_least(8, "Identity is far above chance everywhere", BERT, WELL_ABOVE_CHANCE, "identity", "subject", ALL),
    _at_least(8, "Identity is far above chance from the subject on", GPT, WELL_ABOVE_CHANCE, "identity", "subject", AFTER_SUBJECT),
    _at_least(8, "Identity is far above chance on the subject", ELMO, WELL_ABOVE_CHANCE, "identity", "subject", "subject"),
    _below(8, "Identity is well below 100%", CONTEXTUAL, STRONG, "identity", "subject", AFTER_SUBJECT),
    _exceeds(8, "BERT is strongest on the subject's own identity", ELMO + GPT, ("identity", "subject", "subject", "bert"), ("identity", "subject", "subject")),
    _exceeds(8, "Identity is stronger on the verb than on the subject", ELMO + GPT, ("identity", "subject", "verb"), ("identity", "subject", "subject")),
    _exceeds(8, "Identity peaks on the object's determiner", GPT, ("identity", "subject", "det2"), ("identity", "subject", "subject verb object")),
    _exceeds(8, "Identity stays near the word", ELMO, ("identity", "subject", "subject verb"), ("identity", "subject", "det1 det2 object")),
    _at_least(8, "Verb and object identity are strong throughout too", BERT, WELL_ABOVE_CHANCE, "identity", "verb object", ALL),
    _exceeds(8, "Identity is weaker than features", CONTEXTUAL, ("subject", NOUN, AFTER_SUBJECT), ("identity", "subject", AFTER_SUBJECT)),
    _exceeds(9, "Number and animacy are stronger than gender", BERT + ELMO, ("subject", "number animacy", ALL), ("subject", "gender", ALL)),
    _ranks(9, "Number is the strongest noun feature", BERT + ELMO, ("subject", "number", ALL), ("subject", "gender animacy", ALL)),
    _exceeds(9, "Object animacy reaches further than ELMo's", BERT, ("object", "animacy", "det1 subject"), ("object", "animacy", "det1 subject", "elmo")),
    Claim(9, "Distance costs more than it costs BERT and GPT", f"the fall of subject number at the object, with distance, less the larger of theirs is above {GAP}", ELMO, _elmo_loses_most_with_distance, _number_near_and_far),
    _exceeds(9, "Earlier information is put before later", GPT, ("subject", NOUN, "subject"), ("object", NOUN, "object")),
    Claim(9, "BERT and ELMo are more alike than either is to GPT", "on subject tasks from the subject on, each one's mean absolute difference from GPT is above theirs from each other", BERT, _bidirectional_models_agree, _subject_means),
]
# fmt: on
