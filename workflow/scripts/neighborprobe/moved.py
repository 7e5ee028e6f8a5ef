"""Keeps the module paths and names of earlier releases importable."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# From an old place to the present one: a module, or "module:name". Names that are not listed went with their module.
MOVED = {
    "analysis.resampling:CONTEXT_RESAMPLES": "analysis.bootstrap",
    "analysis.resampling:LABELS_AT_ONCE": "analysis.permutations",
    "analysis.resampling:RESAMPLES": "analysis.bootstrap",
    "bootstrap": "scheduling.bootstrap",
    "config.inputs": "scheduling.inputs",
    "config.ladder": "replication.ladder",
    "config.provenance": "scheduling.fingerprints",
    "config.tasks:Dataset": "config.datasets",
    "config.tasks:IndexOrColumn": "config.datasets",
    "config.tasks:Recipe": "config.tasks:SentenceRecipe",
    "config:ROOT": "formats.places",
    "config:Recipe": "config.tasks:SentenceRecipe",
    "downloads": "encoders.downloads",
    "embedding": "encoders.embedding",
    "encoders.network": "encoders.hidden_states",
    "encoders:Encoder": "encoders.base",
    "encoders:open_encoder": "encoders.opening",
    "encoders:select_layers": "encoders.opening",
    "figures:TaskDisplay": "figures.bars",
    "figures:describe_task": "figures.tasks",
    "figures:draw_bars": "figures.bars",
    "figures:draw_comparison": "figures.comparison",
    "figures:draw_conditions": "figures.tasks",
    "figures:draw_layer_maps": "figures.layers",
    "figures:save_figure": "figures.style",
    "files": "formats.files",
    "files:write_table": "formats.results",
    "hardware": "encoders.hardware",
    "jobs": "scheduling.jobs",
    "lexicon": "stimuli.lexicon",
    "preflight": "encoders.preflight",
    "preflight:check_disk": "encoders.disk",
    "preview": "report.preview",
    "probe.adaptive:Recipe": "probe.adaptive:TrainingRecipe",
    "probe.network": "probe.perceptrons",
    "probe:Probes": "probe.training",
    "probe:Recipe": "probe.adaptive:TrainingRecipe",
    "probe:SCHEDULES": "probe.training",
    "probe:train_probes": "probe.training",
    "probing": "probe.prober",
    "receipts": "formats.receipts",
    "report:write_report": "report.page",
    "results": "analysis.summary",
    "results:load_runs": "formats.runs",
    "results:read_results": "formats.results",
    "runs": "formats.runs",
    "sentences": "formats.sentences",
    "stats": "analysis.stats",
    "stimuli.datasets:SPLITS": "stimuli.splits",
    "stimuli.datasets:SPLIT_BY_HAND": "stimuli.splits",
    "stimuli.datasets:SPREADSHEET_ERROR": "stimuli.table_rows",
    "stimuli.datasets:TEST_SHARE": "stimuli.splits",
    "store": "formats.store",
    "supervision": "scheduling.supervision",
    "supervision:count_gpus": "scheduling.machine",
    "tables": "stimuli.tables",
    "weights": "encoders.weights",
}

_PREFIX = "neighborprobe."


def _look_up(module: str, name: str) -> Any:
    if place := MOVED.get(f"{module}:{name}"):
        present, _, new_name = place.partition(":")
        return getattr(import_module(_PREFIX + present), new_name or name)
    if module in MOVED and not name.startswith("__"):
        return getattr(import_module(_PREFIX + MOVED[module]), name)
    if module in MOVED and name == "__all__":
        names = [*vars(import_module(_PREFIX + MOVED[module])), *_moved_names(module)]
        return [each for each in names if not each.startswith("_")]
    raise AttributeError(f"module '{_PREFIX}{module}' has no attribute '{name}'")


def _moved_names(module: str) -> list[str]:
    return [place.partition(":")[2] for place in MOVED if place.startswith(f"{module}:")]


class _Loader(SourceFileLoader):
    """Runs a module's file, if it still has one, and looks up in the table whatever that does not define."""

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        vars(module)["__getattr__"] = partial(_look_up, self.name.removeprefix(_PREFIX))


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        module = name.removeprefix(_PREFIX)
        if module in MOVED:
            return ModuleSpec(name, _Loader(name, ""))
        if _moved_names(module) and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _Loader(name, str(spec.origin))
            return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, Finder())
