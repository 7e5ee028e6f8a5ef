"""Start the workflow: as a command that becomes Snakemake, or from a Python process that outlives the run.

This runs under the user's bare Python, so it imports only the standard library.
"""

import argparse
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
from typing import IO, Any, NoReturn

from neighborprobe.errors import InputError
from neighborprobe.scheduling.install import ensure_tools
from neighborprobe.storage.decoding import read_config_text
from neighborprobe.storage.files import ROOT, cache_folder, fingerprint, write_json

# The arguments that are ours and not Snakemake's.
SHOW_JOBS, SNAKEMAKE_HELP = "--show-jobs", "--snakemake-help"
PAPER = "the paper's experiment"
HELP = """\
usage: {program} [TARGET ...] [OPTION ...]

Run a study: make its sentences, embed them, train the probes, and write the
tables, figures and report.html. Only what is missing or out of date is made.
The first run installs Snakemake, conda and the study's environments.

  TARGET                  make only this file, such as results/summary.tsv;
                          targets come before the options
  --configfile FILE       the study's settings
                          (default: {default})
  --config KEY=VALUE ...  change settings, as in runs=5 'encoders=[bert]'
  -n, --dry-run           list the jobs, and run none
  -c, --cores N           use at most N cores (default: all)
  -k, --keep-going        after a failure, finish the jobs that can still run
  --show-jobs             show Snakemake's text in place of the status line
  -h, --help              show this help

Any other option goes to Snakemake. For its help: {program} --snakemake-help"""
# With these arguments, the results of `run_study` would not be those of its config, or not where it says.
OVERRIDES = re.compile(r"-[Cd]|--config(files?)?(=|$)|--directory(=|$)")
# What `progress` prints of a failed run.
ERRORS = re.compile(r"^ERROR: (.*?)(?=^(?:ERROR: |WARNING: |Failed after |={79})|\Z)", re.M | re.S)
LOG = re.compile(r"^Log: .*", re.M)


def run_snakemake(
    tools: Path, snakefile: Path, arguments: Sequence[str], program: str = "./run", default: str = PAPER
) -> NoReturn:
    """Become Snakemake, so that it gets the user's signals and gives the exit status.

    Our own help is shown without Snakemake. It names the `program`, and the `default` for --configfile.
    """
    if "--help" in arguments or "-h" in arguments:
        print(HELP.format(program=program, default=default))
        sys.exit(0)
    if SNAKEMAKE_HELP in arguments:
        arguments = ["--help"]
    command, variables = snakemake_command(tools, snakefile, arguments, status_line=os.isatty(1) and os.isatty(2))
    os.execvpe(command[0], command, variables)


def snakemake_command(
    tools: Path, snakefile: Path, arguments: Sequence[str], status_line: bool
) -> tuple[list[str], dict[str, str]]:
    """Install what Snakemake needs in the folder `tools`, and return its command and environment variables."""
    for path in config_files(arguments):
        if not path.is_fifo():  # which can be read only once
            read_config_text(path)
    # The environments' folder travels in SNAKEMAKE_CONDA_PREFIX, which a --conda-prefix in `arguments` overrides.
    variables = ensure_tools(tools)
    command = ["snakemake", "--snakefile", str(snakefile)]
    # A debugger's prompt needs the terminal.
    if status_line and SHOW_JOBS not in arguments and "--debug" not in arguments:
        command += ["--logger", "neighborprobe"]
        # Snakemake looks for plugins on its path before it reads the rules.
        paths = [str(ROOT / "workflow/scripts"), variables.get("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return [*command, "--use-conda", *(argument for argument in arguments if argument != SHOW_JOBS)], variables


def config_files(arguments: Sequence[str]) -> list[Path]:
    """Return the files that Snakemake will take from these arguments for its --configfile."""
    parser = argparse.ArgumentParser(add_help=False, usage=argparse.SUPPRESS)
    parser.add_argument("--configfile", "--configfiles", nargs="*", type=Path, default=[])
    parser.add_argument("--config", nargs="*")  # or it would pass for an abbreviation
    files = parser.parse_known_args(arguments)[0].configfile
    for path in files[1:]:
        if not path.exists() or path.suffix in (".pdf", ".png", ".html", ".tsv", ".h5"):
            raise InputError(f"{path} follows --configfile, but is no config. If it is a target, put it first.")
    return list(files)


def run_study(config: Mapping[str, Any] | str | Path, arguments: Sequence[str], quiet: bool) -> Path:
    """Run the workflow in another process, as `api.run` describes, and return the results folder."""
    # These need pydantic, which `./run` must do without.
    from neighborprobe.config import load_config, read_config
    from neighborprobe.scheduling.plan import Plan

    arguments = shlex.split(arguments) if isinstance(arguments, str) else list(map(str, arguments))
    if refused := next(filter(OVERRIDES.match, arguments), None):
        raise InputError(f"api.run takes no {refused}. Put settings in the config, and use os.chdir for the folder.")
    if isinstance(config, Mapping):
        settings = json.loads(json.dumps(config, default=_as_setting))
        outdir = Plan(load_config(settings)).out
        # A cluster's nodes read the file again, so it cannot be in this machine's temporary folder.
        path = Path(".snakemake/configs", f"{fingerprint(json.dumps(settings))}.json")
        write_json(path, settings)
    else:
        path = Path(config).expanduser()
        outdir = Plan(read_config(path, {})).out
    arguments = [*arguments, "--configfile", str(path)]
    command, variables = snakemake_command(cache_folder() / "tools", ROOT / "Snakefile", arguments, status_line=True)
    status, output = _run_and_relay(command, variables, quiet)
    if status:
        raise InputError(_explain_failure(output, status))
    return outdir


def _as_setting(value: Any) -> Any:
    """Convert what a notebook's config may hold beside YAML's types: paths, ranges, and NumPy's and pandas' values."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist") and not hasattr(value, "columns"):
        return value.tolist()
    raise InputError(f"Config: a {type(value).__name__} cannot be a setting. Use text, numbers, lists and mappings.")


def _run_and_relay(command: list[str], variables: dict[str, str], quiet: bool) -> tuple[int, str]:
    """Run a command, and return its exit status and output. An interrupt is passed on, and a second one kills."""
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
            _signal_session(process, signal.SIGINT)
            _relay(process.stdout, quiet)
            process.wait()
            raise
        finally:
            _signal_session(process, signal.SIGKILL)


def _signal_session(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _relay(stream: IO[bytes], quiet: bool) -> str:
    """Return all of a stream's text. Unless `quiet`, print it as it comes, which is how a notebook shows it."""
    pieces = []
    for text in codecs.iterdecode(iter(lambda: os.read(stream.fileno(), 1 << 16), b""), "utf-8", "replace"):
        pieces.append(text)
        if not quiet:
            print(text, end="", flush=True)
    return "".join(pieces)


def _explain_failure(output: str, status: int) -> str:
    """Return the causes that a failed run gave and the path of its log, or else its last lines."""
    # The status line is drawn over, so only the end of each line stays on the screen.
    shown = "\n".join(line.rpartition("\r")[2] for line in output.split("\n"))
    causes = list(dict.fromkeys(cause.strip() for cause in ERRORS.findall(shown)))
    if status < 0:
        causes.append(f"The run was ended by {signal.Signals(-status).name}. The same call goes on where it stopped.")
    if not causes:
        return "\n".join(shown.splitlines()[-6:])
    return "\n".join([*causes, *LOG.findall(shown)])
