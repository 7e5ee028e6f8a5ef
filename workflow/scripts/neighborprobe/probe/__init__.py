"""Train the paper's classifiers on word vectors."""

from neighborprobe.probe.adaptive import Recipe
from neighborprobe.probe.training import SCHEDULES, Probes, train_probes

__all__ = ["SCHEDULES", "Probes", "Recipe", "train_probes"]
