"""Probes on a user's own vectors and labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from neighborprobe.config import CLASSIFIERS, Config
from neighborprobe.errors import InputError
from neighborprobe.formats.files import derive_seed
from neighborprobe.probe.fitted import FittedProbe
from neighborprobe.probe.prober import Prober

if TYPE_CHECKING:
    from neighborprobe.probe.training import Probes

Labelled = tuple[np.ndarray, Sequence[Any]]


def accuracies(config: Config, seed: int, train: Labelled, test: Labelled) -> NDArray[np.float64]:
    """Each run's, in percent."""
    if unseen := set(test[1]) - set(np.unique(train[1])):
        raise InputError(f"The test label {min(unseen)!r} does not occur in training.")
    _check("training", *train)
    _check("test", *test)
    if np.ndim(train[0]) != 2 or np.shape(train[0])[1:] != np.shape(test[0])[1:]:
        shapes = f"{np.shape(train[0])} and {np.shape(test[0])}"
        raise InputError(f"Training and test vectors need the shape (n, width) with one width, not {shapes}.")
    if not len(test[1]):
        raise InputError("Probing needs at least two training labels and one test vector.")
    names, probes = _fit(config, seed, *train)
    return 100 * (names[probes.predict(test[0])] == np.asarray(test[1])).mean(axis=1)


def fit_one(config: Config, seed: int, vectors: np.ndarray, labels: Sequence[Any]) -> FittedProbe:
    """The first of the runs that `accuracies` trains."""
    vectors = np.asarray(vectors)
    _check("training", vectors, labels)
    if vectors.ndim != 2:
        raise InputError(f"Training vectors need the shape (n, width), not {vectors.shape}.")
    names, probes = _fit(config, seed, vectors, labels)
    (classifier,) = config.classifiers
    return FittedProbe(classifier, names, next(probes.weights()), not CLASSIFIERS[classifier])


def _check(split: str, vectors: np.ndarray, labels: Sequence[Any]) -> None:
    if len(labels) != len(vectors):
        raise InputError(f"There are {len(vectors)} {split} vectors, but {len(labels)} labels.")
    if not np.isfinite(vectors).all():
        raise InputError(f"The {split} vectors hold values that are not finite.")


def _fit(config: Config, seed: int, vectors: np.ndarray, labels: Sequence[Any]) -> tuple[np.ndarray, "Probes"]:
    names, numbers = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise InputError("Probing needs at least two training labels.")
    (classifier,) = config.classifiers
    prober = Prober(classifier, config.probe_settings(classifier), seed, config.device, code="")
    return names, prober.fit(vectors, numbers, len(names), [derive_seed(seed, run) for run in range(config.runs)])
