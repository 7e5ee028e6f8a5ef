"""The typed config. The rules import this, so it must not import anything heavy."""

from neighborprobe.config.loading import load_config, read_config
from neighborprobe.config.study import CLASSIFIERS, PAPER_FIGURES, Config, Training
from neighborprobe.config.tasks import SentenceRecipe, Slot, Template

__all__ = [
    "CLASSIFIERS",
    "PAPER_FIGURES",
    "Config",
    "SentenceRecipe",
    "Slot",
    "Template",
    "Training",
    "load_config",
    "read_config",
]
