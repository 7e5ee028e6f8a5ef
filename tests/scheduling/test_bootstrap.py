import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from neighborprobe.errors import InputError
from neighborprobe.formats.places import cache_folder
from neighborprobe.scheduling import bootstrap
from neighborprobe.scheduling.bootstrap import build_once, ensure_tools, tools_folder

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("NEIGHBORPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NEIGHBORPROBE_TOOLS", raising=False)
    monkeypatch.delenv("SNAKEMAKE_CONDA_PREFIX", raising=False)


@pytest.fixture
def stub_installers(monkeypatch):
    """Installs a `snakemake` that prints what it was given."""

    def install(prefix, *_):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/snakemake").write_text('#!/bin/sh\nprintf "%s\\n" "$SNAKEMAKE_CONDA_PREFIX" "$@"\nexit 7\n')
        (prefix / "bin/snakemake").chmod(0o755)

    monkeypatch.setattr(bootstrap, "_install_snakemake", install)
    monkeypatch.setattr(bootstrap, "_install_conda", install)


class Builder:
    calls = 0

    def __call__(self, prefix):
        self.calls += 1
        prefix.mkdir()
        time.sleep(0.05)


def test_a_build_is_redone_only_for_a_new_recipe_or_place(tmp_path):
    build = Builder()
    for recipe, calls in [("old", 1), ("old", 1), ("new", 2)]:
        build_once(tmp_path / "here", recipe, build)
        assert build.calls == calls
    build_once((tmp_path / "here").rename(tmp_path / "there"), "new", build)
    assert build.calls == 3


def test_an_interrupted_build_starts_afresh(tmp_path):
    def interrupted(prefix):
        (prefix / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_once(tmp_path / "env", "recipe", interrupted)
    build_once(tmp_path / "env", "recipe", Builder())
    assert not (tmp_path / "env/half").exists()


def test_runs_that_start_together_build_once(tmp_path):
    build = Builder()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: build_once(tmp_path / "env", "recipe", build), range(4)))
    assert build.calls == 1


def test_the_cache_follows_the_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_folder() == tmp_path / "cache"
    monkeypatch.delenv("NEIGHBORPROBE_CACHE")
    assert cache_folder() == tmp_path / "xdg/neighborprobe"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_folder() == tmp_path / ".cache/neighborprobe"


def test_conda_stays_out_of_paths_with_spaces(tmp_path, monkeypatch):
    assert tools_folder(tmp_path / "study/.tools") == tmp_path / "study/.tools"
    assert tools_folder(tmp_path / "my study/.tools") == tmp_path / "cache/tools"
    monkeypatch.setenv("NEIGHBORPROBE_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(InputError, match="NEIGHBORPROBE_CACHE"):
        ensure_tools(tmp_path / ".tools")


def test_the_users_prefix_is_kept_and_their_active_environment_is_not(tmp_path, monkeypatch, stub_installers):
    monkeypatch.setenv("SNAKEMAKE_CONDA_PREFIX", "/lab/envs")
    monkeypatch.setenv("CONDA_PREFIX", "/lab/base")
    variables = ensure_tools(tmp_path / ".tools")
    assert variables["SNAKEMAKE_CONDA_PREFIX"] == "/lab/envs"
    assert "CONDA_PREFIX" not in variables


def test_run_needs_only_the_standard_library_and_passes_everything_on(tmp_path, stub_installers):
    checkout = tmp_path / "my study"
    shutil.copytree(REPOSITORY / "workflow/scripts", checkout / "workflow/scripts")
    shutil.copy(REPOSITORY / "run", checkout)
    ensure_tools(checkout / ".tools")
    assert os.access(checkout / "run", os.X_OK)
    # -S hides every installed package.
    command = [sys.executable, "-S", checkout / "run", "--configfile", "my config.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 7, done.stderr
    assert done.stdout.splitlines() == [
        *(str(tmp_path / "cache/envs"), "--snakefile", str(checkout / "Snakefile")),
        *("--use-conda", "--configfile", "my config.yaml"),
    ]


def pins(name):
    listed = yaml.safe_load((REPOSITORY / f"envs/{name}.yaml").read_text())["dependencies"]
    return {pin for pin in listed if isinstance(pin, str)}


def test_the_environments_agree():
    assert pins("tables") | pins("torch") <= pins("test")
    for name in ("torch", "elmo"):
        assert all("torch" in pin for pin in pins(name) ^ pins(f"{name}-cuda"))
    for path in (REPOSITORY / "envs").glob("*.yaml"):
        assert all("=" in pin for pin in pins(path.stem))
