"""Train the paper's classifiers on word vectors."""

from neighborprobe.probe.training import SCHEDULES, Probes, train_probes

__all__ = ["SCHEDULES", "Probes", "train_probes"]
