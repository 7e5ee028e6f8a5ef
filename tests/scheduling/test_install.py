"""Installing Snakemake and conda, and handing over to them."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from neighborprobe.errors import InputError
from neighborprobe.scheduling import install
from neighborprobe.scheduling.install import build_once, check_snakemake, ensure_tools, tools_folder
from neighborprobe.scheduling.launch import config_files, run_snakemake
from neighborprobe.storage.files import cache_folder
from pseudo_terminal import OnTerminal

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("NEIGHBORPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NEIGHBORPROBE_TOOLS", raising=False)
    monkeypatch.delenv("SNAKEMAKE_CONDA_PREFIX", raising=False)


@pytest.fixture
def stub_installers(monkeypatch):
    """Installs a `snakemake` that prints what it was given."""

    def stub(prefix, *_):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/snakemake").write_text('#!/bin/sh\nprintf "%s\\n" "$SNAKEMAKE_CONDA_PREFIX" "$@"\nexit 7\n')
        (prefix / "bin/snakemake").chmod(0o755)

    monkeypatch.setattr(install, "_install_snakemake", stub)
    monkeypatch.setattr(install, "_install_conda", stub)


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


def test_a_folder_of_the_users_is_not_taken_for_an_unfinished_build(tmp_path):
    (tmp_path / "venv").mkdir()
    (tmp_path / "venv/mine.py").touch()
    for _ in range(2):
        with pytest.raises(InputError, match="venv was not made by neighborprobe"):
            build_once(tmp_path / "venv", "recipe", Builder())
    assert (tmp_path / "venv/mine.py").exists()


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
    (tmp_path / "my config.yaml").write_text("runs: 1")
    # -S hides every installed package.
    command = [sys.executable, "-S", checkout / "run", "--configfile", "my config.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 7, done.stderr
    assert done.stdout.splitlines() == [
        *(str(tmp_path / "cache/envs"), "--snakefile", str(checkout / "Snakefile")),
        *("--use-conda", "--configfile", "my config.yaml"),
    ]


@pytest.mark.parametrize(
    ("arguments", "piped", "passed"),
    [
        ([], [], "--logger neighborprobe --use-conda"),
        (["--show-jobs", "-k"], [], "--use-conda -k"),
        ([], ["stdout"], "--use-conda"),
        ([], ["stderr"], "--use-conda"),
    ],
)
def test_only_a_terminal_gets_the_status_line(tmp_path, stub_installers, arguments, piped, passed):
    ensure_tools(tmp_path / "tools")
    (tmp_path / "tools/venv/bin/snakemake").write_text('#!/bin/sh\nshift 2\necho "$*" > passed\n')
    command, variables = [sys.executable, "-S", REPOSITORY / "run", *arguments], {"NEIGHBORPROBE_TOOLS": "tools"}
    assert OnTerminal(command, tmp_path, variables, **dict.fromkeys(piped, subprocess.DEVNULL)).wait() == 0
    assert (tmp_path / "passed").read_text().strip() == passed


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "has no settings"),
        (b"\xef\xbb\xbf# runs: 3\r\n---\r\n", "has no settings"),
        ("title: f\u00fcr".encode("cp1252"), "not UTF-8"),
        ("runs: 3".encode("utf-16"), "not UTF-8"),
        ("runs: 3".encode("utf-16-le"), "not UTF-8"),
        (None, "Cannot read the config"),
    ],
)
@pytest.mark.parametrize("spelling", ["--configfile {}", "--configfile={}", "--config runs=1 --configfiles {} -n"])
def test_an_unusable_config_is_refused_before_the_set_up(tmp_path, stub_installers, content, complaint, spelling):
    if content is not None:
        (tmp_path / "my.yaml").write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        run_snakemake(tmp_path / ".tools", REPOSITORY / "Snakefile", spelling.format(tmp_path / "my.yaml").split())
    assert not (tmp_path / ".tools").exists()


def test_a_target_behind_the_config_is_pointed_out():
    with pytest.raises(InputError, match=r"fig4\.pdf follows --configfile"):
        config_files(["--configfile", "my.yaml", "results/fig4.pdf"])


def test_a_python_too_new_for_snakemake_borrows_that_of_conda(tmp_path, monkeypatch):
    pythons = {}

    def install_venv(title, prefix, python, pins):
        prefix.mkdir(parents=True)
        pythons[title] = Path(python)

    monkeypatch.setattr(install, "NEWEST_PYTHON", (3, 0))
    monkeypatch.setattr(install, "_install_venv", install_venv)
    monkeypatch.setattr(install, "_install_conda", lambda prefix, python: None)
    ensure_tools(tmp_path)
    assert pythons == {"conda's installer": Path(sys.executable), "Snakemake": tmp_path / "conda/bin/python"}


def test_a_snakemake_that_cannot_run_the_workflow_is_refused_by_name(monkeypatch):
    check_snakemake("9.0.1")
    for version in ("8.30.0", "10.0.0"):
        with pytest.raises(InputError, match=f"needs Snakemake 9, and this is {version}"):
            check_snakemake(version)
    monkeypatch.setattr(install, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install 'pydantic"):
        check_snakemake("9.16.0")
