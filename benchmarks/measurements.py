"""Measurements that are kept between calls, for as long as the machine and the code behind their numbers stay."""

import pickle
import platform
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch

from neighborprobe.config.interventions import METHODS
from neighborprobe.registry import ENCODER_KINDS
from neighborprobe.scheduling.code_digests import code_digest
from neighborprobe.scheduling.machine import available_cores
from neighborprobe.storage.files import whole_file

SCRIPTS = ("generate_sentences", "import_dataset", "search_treebank", "embed_sentences", "train_probes", "intervene")


def describe_machine() -> str:
    """A virtual machine's processors often share one name, so the family and model are given too."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    details.append(torch.backends.cpu.get_cpu_capability())
    return f"{available_cores()} cores of an {facts.get('model name', platform.machine())} ({', '.join(details)})"


class Measurements:
    def __init__(self, folder: Path, again: Collection[str] = ()) -> None:
        self.folder, self.again = folder, set(again)
        registered = [ENCODER_KINDS["transformers"].code, *(method.code for method in METHODS.values())]
        self.stamp = [describe_machine(), *(code_digest("interventions", script, *registered) for script in SCRIPTS)]

    def get(self, name: str, measure: Callable[[], Any]) -> Any:
        path = self.folder / f"{name}.pickle"
        if path.exists() and name not in self.again:
            stamp, result = pickle.loads(path.read_bytes())
            if stamp == self.stamp:
                return result
        print(f"Measuring: {name}", file=sys.stderr, flush=True)
        result = measure()
        with whole_file(path) as partial:
            partial.write_bytes(pickle.dumps((self.stamp, result)))
        return result
