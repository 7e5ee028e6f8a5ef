"""Install Snakemake and conda, and start the workflow with them.

This runs under the user's bare Python, so it imports only the standard library.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from neighborprobe.errors import InputError
from neighborprobe.formats.config_text import read_config_text
from neighborprobe.formats.files import file_digest, fingerprint
from neighborprobe.formats.places import cache_folder
from neighborprobe.scheduling.activation import quicken_activation
from neighborprobe.scheduling.bars import STATUS_LINE
from neighborprobe.scheduling.building import build_once
from neighborprobe.scheduling.platforms import conda_platform

# The one argument that is ours and not Snakemake's.
SHOW_JOBS = "--show-jobs"

INSTALLER = "py-rattler==0.30.0"
PIP_PINS = (
    "snakemake==9.27.2",
    "snakemake-executor-plugin-slurm==2.8.0",
    "pydantic==2.13.4",
    INSTALLER,
    "pygments==2.21.1",  # `snakemake --report` needs it, and does not ask for it
)
# For a newer Python, some of what Snakemake needs has no wheel, and pip would look for a compiler.
NEWEST_PYTHON = (3, 13)
# Snakemake needs real conda, and conda 26.7 rejects the `nodefaults` channel.
CONDA_PINS = ("conda=25.11.1", "python=3.13")

# Settings of our own conda. `#!final` keeps the user's channels out; their proxy or mirror still applies.
CONDARC = """\
channels: [conda-forge]  #!final
channel_priority: strict  #!final
register_envs: false  #!final
notify_outdated_conda: false
number_channel_notices: 0
"""

# Runs in a venv that has py-rattler. Arguments: prefix, package cache, specifications.
INSTALL_CONDA = """\
import asyncio, os, sys
from rattler import Gateway, VirtualPackage, install, solve

async def main(prefix, cache, *specs):
    gateway = Gateway(cache_dir=cache + "/repodata")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache + "/packages", show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads can abort the interpreter while it shuts down
"""

# Snakemake looks for strict priority in the user's own file alone, and warns. Point it at ours.
CONDA_COMMAND = """\
#!/bin/sh
[ "$*" = "config --get channel_priority --json" ] && set -- "$@" --system
exec {conda} "$@"
"""

# Inside a user's active environment, conda would activate a job's one behind our Python on PATH.
ACTIVATION = re.compile(r"CONDA_(SHLVL|PREFIX(_\d+)?|STACKED_\d+|DEFAULT_ENV|EXE|PYTHON_EXE)")


def tools_folder(folder: Path) -> Path:
    """Where the tools go when `folder` is asked for."""
    folder = Path(os.environ.get("NEIGHBORPROBE_TOOLS") or folder).expanduser().resolve()
    return folder if _is_plain(folder) else _plain_cache() / "tools"


def ensure_tools(folder: Path) -> dict[str, str]:
    """Install Snakemake and conda unless they are there, and return the variables to run them with."""
    conda_platform()
    folder = tools_folder(folder)
    variables = _variables(folder)
    recipe = fingerprint(PIP_PINS, CONDA_PINS, CONDARC, CONDA_COMMAND)
    venv, conda = folder / "venv", folder / "conda"
    if sys.version_info[:2] <= NEWEST_PYTHON:
        build_once(venv, recipe, _install_snakemake)
        build_once(conda, recipe, lambda prefix: _install_conda(prefix, venv / "bin/python"))
    else:
        # Conda comes first, and lends its Python to Snakemake.
        build_once(conda, recipe, lambda prefix: _install_conda(prefix, _fetch_installer(prefix / "download/venv")))
        build_once(venv, recipe, lambda prefix: _install_snakemake(prefix, conda / "bin/python"))
    quicken_activation(conda)
    return variables


def ensure_environment(tools: Path, env_file: Path) -> Path:
    """The folder of the conda environment that `env_file` describes, built if need be."""
    variables = ensure_tools(tools)
    digest = file_digest(env_file)[:16]
    prefix = _plain_cache() / "envs" / f"{env_file.stem}-{digest}"
    command = ["conda", "env", "create", "--quiet", "--no-default-packages", f"--file={env_file}", "-p"]
    build_once(prefix, digest, lambda _: _step(f"Building {env_file.name}", [*command, prefix], variables))
    return prefix


def run_snakemake(tools: Path, snakefile: Path, args: Sequence[str]) -> NoReturn:
    """Become Snakemake, so that it gets the user's signals and gives the exit status."""
    command, variables = snakemake_command(tools, snakefile, args, status_line=os.isatty(1) and os.isatty(2))
    os.execvpe(command[0], command, variables)


def snakemake_command(
    tools: Path, snakefile: Path, args: Sequence[str], status_line: bool
) -> tuple[list[str], dict[str, str]]:
    """The command and its variables, once all that they need is installed."""
    # A debugger's prompt needs the terminal.
    status_line = status_line and not {SHOW_JOBS, "--debug"} & set(args)
    args = [arg for arg in args if arg != SHOW_JOBS]
    for path in config_files(args):
        if not path.is_fifo():  # which can be read only once
            read_config_text(path)
    # The environments' folder travels in SNAKEMAKE_CONDA_PREFIX, which a --conda-prefix in `args` overrides.
    variables = ensure_tools(tools) | {STATUS_LINE: "1" * status_line}
    return ["snakemake", "--snakefile", str(snakefile), "--use-conda", *args], variables


def config_files(args: Sequence[str]) -> list[Path]:
    """The files that Snakemake will take from these arguments for its --configfile."""
    parser = argparse.ArgumentParser(add_help=False, usage=argparse.SUPPRESS)
    parser.add_argument("--configfile", "--configfiles", nargs="*", type=Path, default=[])
    parser.add_argument("--config", nargs="*")  # or it would pass for an abbreviation
    files = parser.parse_known_args(args)[0].configfile
    for path in files[1:]:
        if not path.exists() or path.suffix in (".pdf", ".png", ".html", ".tsv", ".h5"):
            raise InputError(f"{path} follows --configfile, but is no config. If it is a target, put it first.")
    return list(files)


def _is_plain(path: Path) -> bool:
    """Snakemake hands the paths of conda and its environments to the shell without quotes."""
    return re.fullmatch(r"[\w@%+=,./-]+", str(path)) is not None


def _plain_cache() -> Path:
    cache = cache_folder()
    if not _is_plain(cache):
        raise InputError(
            f'Conda cannot work in "{cache}". '
            "Set NEIGHBORPROBE_CACHE to a folder with no spaces or special characters in its path."
        )
    return cache


def _variables(tools: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not ACTIVATION.fullmatch(name)}
    path = [str(tools / "venv/bin"), str(tools / "conda/launcher"), os.environ.get("PATH", os.defpath)]
    return variables | {
        "PATH": os.pathsep.join(path),
        "SNAKEMAKE_CONDA_PREFIX": os.environ.get("SNAKEMAKE_CONDA_PREFIX") or str(_plain_cache() / "envs"),
        "CONDA_PKGS_DIRS": str(cache_folder() / "packages"),
        # Packages under ~/.local would otherwise hide the pinned ones.
        "PYTHONNOUSERSITE": "1",
        # Every job imports Snakemake, and would otherwise compile it anew.
        "PYTHONDONTWRITEBYTECODE": "",
    }


def _install_snakemake(prefix: Path, python: str | Path = sys.executable) -> None:
    _install_venv("Snakemake", prefix, python, PIP_PINS)


def _fetch_installer(prefix: Path) -> Path:
    _install_venv("conda's installer", prefix, sys.executable, [INSTALLER])
    return prefix / "bin/python"


def _install_venv(title: str, prefix: Path, python: str | Path, pins: Sequence[str]) -> None:
    _step(f"Creating {prefix}", [python, "-m", "venv", prefix])
    _step(f"Installing {title}", [prefix / "bin/python", "-I", "-m", "pip", "install", "--quiet", *pins])


def _install_conda(prefix: Path, python: Path) -> None:
    _step("Installing conda", [python, "-I", "-c", INSTALL_CONDA, prefix, prefix / "download", *CONDA_PINS])
    shutil.rmtree(prefix / "download")
    # rattler writes no bytecode, and conda starts several times a job. Some sample files never compile.
    subprocess.run([prefix / "bin/python", "-I", "-m", "compileall", "-qq", prefix / "lib/python3.13"])
    (prefix / ".condarc").write_text(CONDARC)
    launcher = prefix / "launcher/conda"
    launcher.parent.mkdir()
    launcher.write_text(CONDA_COMMAND.format(conda=shlex.quote(str(prefix / "bin/conda"))))
    launcher.chmod(0o755)


def _step(title: str, command: Sequence[str | Path], variables: dict[str, str] | None = None) -> None:
    """Run an installer, and show its output only if it fails."""
    print(f"{title} (first time only) ...", file=sys.stderr)
    done = subprocess.run(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, close_fds=False
    )
    if done.returncode:
        tail = "\n".join(done.stdout.strip().splitlines()[-15:])
        raise InputError(f"{tail}\n\n{title} failed. Check the network and the free disk space, then rerun.")
