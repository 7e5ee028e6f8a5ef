"""Probes for notebooks: train them on a user's own arrays, and use a trained one on new vectors without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from neighborprobe.config import CLASSIFIERS, Config
from neighborprobe.errors import InputError
from neighborprobe.probe.run_files import Prober
from neighborprobe.storage.files import derive_seed
from neighborprobe.storage.runs import Weights

if TYPE_CHECKING:
    from neighborprobe.probe.training import Probes

Labelled = tuple[np.ndarray, Sequence[Any]]  # vectors of shape (n, width), and their n labels


@dataclass(frozen=True, eq=False)
class FittedProbe:
    """One trained probe. It takes vectors as they are: any centring and whitening is part of its weights."""

    classifier: str
    labels: np.ndarray
    _weights: Weights = field(repr=False)
    _is_linear: bool = field(repr=False)

    @property
    def width(self) -> int:
        return len(self._weights.centre)

    def predict(self, vectors: ArrayLike) -> np.ndarray:
        """Return the likeliest label for each of `vectors`, which have shape (n, width)."""
        return self.labels[self._weights.predict(self._checked(vectors))]

    def probabilities(self, vectors: ArrayLike) -> pd.DataFrame:
        """Return a row for each vector, with a column for each label."""
        from scipy.special import softmax

        logits = self._weights.logits(self._checked(vectors)).astype(np.float64)
        return pd.DataFrame(softmax(logits, axis=1), columns=self.labels)

    @property
    def coefficients(self) -> NDArray[np.float64]:
        """A linear probe's weights, (labels, width). Its logits are `vectors @ coefficients.T + intercepts`."""
        return self._linear_layer()[:-1].T

    @property
    def intercepts(self) -> NDArray[np.float64]:
        return self._linear_layer()[-1] - self.coefficients @ self._weights.centre

    def direction(self, label: object = None) -> NDArray[np.float64]:
        """Return the unit vector along which a linear probe's logit for `label` gains fastest on the others' mean.

        With two labels, `label` is by default the second, and the other's direction is the opposite one.
        """
        coefficients, known = self.coefficients, self.labels.tolist()
        label = known[1] if label is None and len(known) == 2 else label
        if label not in known:
            raise InputError(f"A direction needs one of the labels {', '.join(map(repr, known))}, not {label!r}.")
        direction = coefficients[known.index(label)] - coefficients.mean(axis=0)
        if not direction.any():
            raise InputError("This probe has no direction: its training vectors said nothing about the labels.")
        return direction / np.linalg.norm(direction)

    def _linear_layer(self) -> NDArray[np.float64]:
        if not self._is_linear:
            raise InputError(f"Only a linear probe has coefficients and a direction, and this is {self.classifier}.")
        return self._weights.layers[0].astype(np.float64)

    def _checked(self, vectors: ArrayLike) -> NDArray[np.float32]:
        vectors = np.asarray(vectors, dtype=np.float32)
        if vectors.shape[1:] != (self.width,):
            raise InputError(f"This probe takes vectors of shape (n, {self.width}), not {vectors.shape}.")
        if not np.isfinite(vectors).all():
            raise InputError("The vectors hold values that are not finite. Leave out sentences that lack the word.")
        return vectors


def probe_accuracies(config: Config, seed: int, train: Labelled, test: Labelled) -> NDArray[np.float64]:
    """Train the config's one classifier, and return each run's test accuracy in percent."""
    if unseen := set(test[1]) - set(np.unique(train[1])):
        raise InputError(f"The test label {min(unseen)!r} does not occur in training.")
    _check_split("training", *train)
    _check_split("test", *test)
    if np.ndim(train[0]) != 2 or np.shape(train[0])[1:] != np.shape(test[0])[1:]:
        shapes = f"{np.shape(train[0])} and {np.shape(test[0])}"
        raise InputError(f"Training and test vectors need the shape (n, width) with one width, not {shapes}.")
    if not len(test[1]):
        raise InputError("Probing needs at least two training labels and one test vector.")
    names, probes = _fit(config, seed, *train)
    return 100 * (names[probes.predict(test[0])] == np.asarray(test[1])).mean(axis=1)


def fit_one_probe(config: Config, seed: int, vectors: np.ndarray, labels: Sequence[Any]) -> FittedProbe:
    """Train the first of the probes that `probe_accuracies` trains."""
    vectors = np.asarray(vectors)
    _check_split("training", vectors, labels)
    if vectors.ndim != 2:
        raise InputError(f"Training vectors need the shape (n, width), not {vectors.shape}.")
    names, probes = _fit(config, seed, vectors, labels)
    (classifier,) = config.classifiers
    return FittedProbe(classifier, names, next(probes.weights()), not CLASSIFIERS[classifier])


def _check_split(split: str, vectors: np.ndarray, labels: Sequence[Any]) -> None:
    if len(labels) != len(vectors):
        raise InputError(f"There are {len(vectors)} {split} vectors, but {len(labels)} labels.")
    if not np.isfinite(vectors).all():
        raise InputError(f"The {split} vectors hold values that are not finite.")


def _fit(config: Config, seed: int, vectors: np.ndarray, labels: Sequence[Any]) -> tuple[np.ndarray, "Probes"]:
    """Return the distinct labels, and probes whose classes are indices into them."""
    names, numbers = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise InputError("Probing needs at least two training labels.")
    (classifier,) = config.classifiers
    prober = Prober(classifier, config.probe_settings(classifier), seed, config.device, code="")
    return names, prober.fit(vectors, numbers, len(names), [derive_seed(seed, run) for run in range(config.runs)])
