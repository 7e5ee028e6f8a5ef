"""Install Snakemake, conda and the tests' environments, each once, however many runs start together.

This runs under the user's bare Python, so it imports only the standard library.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from neighborprobe.errors import InputError
from neighborprobe.scheduling.machine import conda_platform
from neighborprobe.storage.files import cache_folder, file_digest, fingerprint

# Another major version may change what `snakemake_internals` uses.
SNAKEMAKE_MAJOR = "9"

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


def tools_folder(default: Path) -> Path:
    """Return the folder for Snakemake and conda: the user's choice or `default`, if conda can work there."""
    folder = Path(os.environ.get("NEIGHBORPROBE_TOOLS") or default).expanduser().resolve()
    return folder if _is_plain(folder) else _plain_cache() / "tools"


def ensure_tools(folder: Path) -> dict[str, str]:
    """Install Snakemake and conda unless they are there, and return the environment variables to run them with."""
    conda_platform()
    folder = tools_folder(folder)
    variables = _variables(folder)
    # The last part has installations of 0.2.0, which replaced that script, made anew.
    recipe = fingerprint(PIP_PINS, CONDA_PINS, CONDARC, CONDA_COMMAND, "with the activate script of conda")
    venv, conda = folder / "venv", folder / "conda"
    if sys.version_info[:2] <= NEWEST_PYTHON:
        build_once(venv, recipe, _install_snakemake)
        build_once(conda, recipe, lambda prefix: _install_conda(prefix, venv / "bin/python"))
    else:
        # Conda comes first, and lends its Python to Snakemake.
        build_once(conda, recipe, lambda prefix: _install_conda(prefix, _fetch_installer(prefix / "download/venv")))
        build_once(venv, recipe, lambda prefix: _install_snakemake(prefix, conda / "bin/python"))
    return variables


def ensure_environment(tools: Path, env_file: Path) -> Path:
    """Build the conda environment that `env_file` describes unless it is there, and return its folder."""
    variables = ensure_tools(tools)
    digest = file_digest(env_file)[:16]
    prefix = _plain_cache() / "envs" / f"{env_file.stem}-{digest}"
    command = ["conda", "env", "create", "--quiet", "--no-default-packages", f"--file={env_file}", "-p", str(prefix)]
    build_once(prefix, digest, lambda _: _run_installer(f"Building {env_file.name}", command, variables))
    return prefix


def check_snakemake(version: str) -> None:
    """Refuse a Snakemake of the user's own that cannot run the workflow."""
    remedy = "Or use ./run, which installs what it needs."
    if version.partition(".")[0] != SNAKEMAKE_MAJOR:
        raise InputError(f"neighborprobe needs Snakemake {SNAKEMAKE_MAJOR}, and this is {version}. Change it. {remedy}")
    if not find_spec("pydantic"):
        command = f"{sys.executable} -m pip install 'pydantic>=2.7'"
        raise InputError(f"Snakemake {version} came without pydantic, which checks the config: {command}\n{remedy}")


def build_once(prefix: Path, recipe: str, build: Callable[[Path], None]) -> None:
    """Have `build` fill `prefix`, unless it has already done so there, to the end, for this recipe."""
    # Environments hold their own absolute path, so they cannot be built aside and renamed, nor moved.
    stamp, wanted = prefix / ".complete", fingerprint(recipe, str(prefix))

    def is_complete() -> bool:
        # A venv's Python is a link, which dangles once the Python that made it is gone.
        python = prefix / "bin/python"
        return stamp.exists() and stamp.read_text() == wanted and (python.exists() or not python.is_symlink())

    if is_complete():
        return
    with build_lock(prefix, prefix.with_name(f"{prefix.name}.lock")):
        if is_complete():
            return
        # A folder of this name, such as venv, may be the user's.
        claim = prefix.with_name(f"{prefix.name}.by-neighborprobe")
        is_ours = claim.exists() or (stamp.is_file() and re.fullmatch("[0-9a-f]{16}", stamp.read_text()))
        if prefix.is_symlink() or (prefix.exists() and not is_ours):
            raise InputError(
                f"{prefix} was not made by neighborprobe, and stands where it would install. Move it away, or choose "
                "other folders with NEIGHBORPROBE_TOOLS and NEIGHBORPROBE_CACHE."
            )
        claim.touch()
        stamp.unlink(missing_ok=True)
        if prefix.exists():
            shutil.rmtree(prefix)
        build(prefix)
        stamp.write_text(wanted)
        claim.unlink()


@contextmanager
def build_lock(folder: Path, lock_file: Path) -> Iterator[None]:
    """Wait until no other run is building in `folder`, and keep the others waiting."""
    import fcntl  # Windows has none, and must get as far as the message that refuses it.

    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        with open(lock_file, "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another run to finish setting up {folder} ...", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            # Installers inherit the lock, so one that outlives a killed run still holds off the next.
            os.set_inheritable(lock.fileno(), True)
            yield
    except OSError as error:
        raise InputError(
            f"Cannot set up {folder}: {error}. NEIGHBORPROBE_TOOLS and NEIGHBORPROBE_CACHE choose other folders."
        ) from error


def _is_plain(path: Path) -> bool:
    """Return whether a path needs no quotes. Snakemake hands those of conda and its environments to the shell bare."""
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
    """Return this process's environment variables, changed so that our own Snakemake and conda run."""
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
    _run_installer(f"Creating {prefix}", [python, "-m", "venv", prefix])
    _run_installer(f"Installing {title}", [prefix / "bin/python", "-I", "-m", "pip", "install", "--quiet", *pins])


def _install_conda(prefix: Path, python: Path) -> None:
    _run_installer("Installing conda", [python, "-I", "-c", INSTALL_CONDA, prefix, prefix / "download", *CONDA_PINS])
    shutil.rmtree(prefix / "download")
    # rattler writes no bytecode, and conda starts several times a job. Some sample files never compile.
    subprocess.run([prefix / "bin/python", "-I", "-m", "compileall", "-qq", prefix / "lib/python3.13"])
    (prefix / ".condarc").write_text(CONDARC)
    launcher = prefix / "launcher/conda"
    launcher.parent.mkdir()
    launcher.write_text(CONDA_COMMAND.format(conda=shlex.quote(str(prefix / "bin/conda"))))
    launcher.chmod(0o755)


def _run_installer(title: str, command: Sequence[str | Path], variables: dict[str, str] | None = None) -> None:
    """Run an installer, and show its output only if it fails."""
    print(f"{title} (first time only) ...", file=sys.stderr)
    done = subprocess.run(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, close_fds=False
    )
    if done.returncode:
        tail = "\n".join(done.stdout.strip().splitlines()[-15:])
        raise InputError(f"{tail}\n\n{title} failed. Check the network and the free disk space, then rerun.")
