"""The typed config. The rules import this, so it must not import anything heavy."""

from neighborprobe.config.experiment import CLASSIFIERS, PAPER_FIGURES, Config, Training
from neighborprobe.config.loading import ROOT, load_config, read_config
from neighborprobe.config.tasks import Recipe, Slot, Template

__all__ = [
    "CLASSIFIERS",
    "PAPER_FIGURES",
    "ROOT",
    "Config",
    "Recipe",
    "Slot",
    "Template",
    "Training",
    "load_config",
    "read_config",
]
