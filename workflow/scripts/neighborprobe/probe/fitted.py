"""One trained probe, to use on new vectors. It needs only NumPy."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from neighborprobe.errors import InputError
from neighborprobe.formats.weights import Weights


@dataclass(frozen=True, eq=False)
class FittedProbe:
    """It takes the model's vectors as they are: any centring and whitening is part of its weights."""

    classifier: str
    labels: np.ndarray
    _weights: Weights = field(repr=False)
    _is_linear: bool = field(repr=False)

    @property
    def width(self) -> int:
        return len(self._weights.centre)

    def predict(self, vectors: ArrayLike) -> np.ndarray:
        """The likeliest label for each of `vectors`, which have shape (n, width)."""
        return self.labels[self._weights.predict(self._checked(vectors))]

    def probabilities(self, vectors: ArrayLike) -> pd.DataFrame:
        """A row for each vector, and a column for each label."""
        logits = self._weights.logits(self._checked(vectors)).astype(np.float64)
        return pd.DataFrame(softmax(logits, axis=1), columns=self.labels)

    @property
    def coefficients(self) -> NDArray[np.float64]:
        """Of a linear probe, (labels, width). Its logits are `vectors @ coefficients.T + intercepts`."""
        return self._linear_layer()[:-1].T

    @property
    def intercepts(self) -> NDArray[np.float64]:
        return self._linear_layer()[-1] - self.coefficients @ self._weights.centre

    def direction(self, label: object = None) -> NDArray[np.float64]:
        """The unit vector along which a linear probe's logit for `label` gains fastest on the mean of the others.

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
