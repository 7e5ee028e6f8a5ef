"""Run the workflow from a Python process that must outlive it."""

import codecs
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from neighborprobe.config import load_config, read_config
from neighborprobe.errors import InputError
from neighborprobe.formats.files import fingerprint, write_json
from neighborprobe.formats.places import ROOT, cache_folder
from neighborprobe.scheduling.bootstrap import snakemake_command
from neighborprobe.scheduling.closing import shortened
from neighborprobe.scheduling.plan import Plan

# With these, the results would not be those of the config, or not where it says.
OVERRIDES = re.compile(r"-[Cd]|--config(files?)?(=|$)|--directory(=|$)")
ERRORS = re.compile(r"^ERROR: (.*?)(?=^(?:ERROR: |WARNING: |Failed after |={79})|\Z)", re.M | re.S)
LOG = re.compile(r"^Log: .*", re.M)


def run_study(config: Mapping[str, Any] | str | Path, arguments: Sequence[str], quiet: bool) -> Path:
    """Returns the results folder."""
    arguments = shlex.split(arguments) if isinstance(arguments, str) else list(map(str, arguments))
    for argument in filter(OVERRIDES.match, arguments):
        raise InputError(f"api.run takes no {argument}. Put settings in the config, and use os.chdir for the folder.")
    if isinstance(config, Mapping):
        settings = json.loads(json.dumps(config, default=_plain))
        outdir = Plan(load_config(settings)).out
        # A cluster's nodes read the file again, so it cannot be in this machine's temporary folder.
        path = Path(".snakemake/configs", f"{fingerprint(json.dumps(settings))}.json")
        write_json(path, settings)
    else:
        path = Path(config).expanduser()
        outdir = Plan(read_config(path, {})).out
    arguments = [*arguments, "--configfile", str(path)]
    command, variables = snakemake_command(cache_folder() / "tools", ROOT / "Snakefile", arguments, status_line=True)
    status, output = _follow(command, variables, quiet)
    if status:
        raise InputError(explain(output, status))
    return outdir


def explain(output: str, status: int) -> str:
    """The causes that a failed run gave, and where its log is."""
    # Of each line, what is left on the screen.
    shown = "\n".join(line.rpartition("\r")[2] for line in output.split("\n"))
    causes = list(dict.fromkeys(cause.strip() for cause in ERRORS.findall(shown)))
    if status < 0:
        causes.append(f"The run was ended by {signal.Signals(-status).name}. The same call goes on where it stopped.")
    return "\n".join([*causes, *LOG.findall(shown)] if causes else [shortened(shown)])


def _plain(value: Any) -> Any:
    """What a notebook's config may hold beside YAML's types: paths, ranges, and NumPy's and pandas' values."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist") and not hasattr(value, "columns"):
        return value.tolist()
    raise InputError(f"Config: a {type(value).__name__} cannot be a setting. Use text, numbers, lists and mappings.")


def _follow(command: list[str], variables: dict[str, str], quiet: bool) -> tuple[int, str]:
    # In a session of their own, Snakemake and its jobs get one interrupt each, however it reached this process.
    with subprocess.Popen(
        command,
        env=variables | {"PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            output = _relay(process.stdout, quiet)
            return process.wait(), output
        except KeyboardInterrupt:
            _signal(process, signal.SIGINT)
            _relay(process.stdout, quiet)
            process.wait()
            raise
        finally:
            # After a second interrupt.
            _signal(process, signal.SIGKILL)


def _signal(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _relay(stream: IO[bytes], quiet: bool) -> str:
    """Copy the output as it comes, to `sys.stdout`, which is what a notebook shows."""
    pieces = []
    for text in codecs.iterdecode(iter(lambda: os.read(stream.fileno(), 1 << 16), b""), "utf-8", "replace"):
        pieces.append(text)
        if not quiet:
            print(text, end="", flush=True, file=sys.stdout)
    return "".join(pieces)
