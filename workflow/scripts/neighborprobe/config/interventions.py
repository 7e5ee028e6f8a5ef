"""The config's `interventions` section."""

from typing import Annotated, Literal

from pydantic import Field

from neighborprobe.config.fields import Count, Section, Subset

Method = Literal["whole", "mean", "probe", "das", "random", "erase", "erase_random"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Interventions(Section):
    methods: Subset[Method] = []
    """What replaces a word's vector, at each of an encoder's `layers`. `das` brings its control, `das_control`."""
    probe_c: Positive = 1e-3
    """scikit-learn's `C` for the logistic regression of `probe`. Lower is a stronger penalty."""
    das_steps: Count = 100
    """The training steps of `das`, in each cell."""
    das_batch_size: Count = 4
    """The training sentences in each step of `das`."""
    das_learning_rate: Positive = 5e-3
    """The peak learning rate of `das`."""
