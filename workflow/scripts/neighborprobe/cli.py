"""The `neighborprobe` command."""

import argparse
import logging
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from neighborprobe import __version__
from neighborprobe.errors import InputError
from neighborprobe.scheduling.launch import PAPER, config_files, run_snakemake
from neighborprobe.storage.files import ROOT, cache_folder

STUDY = "study.yaml"
SCHEMA = "config.schema.json"  # the study's first line links to it, for editors
WORDS = "words"
EXAMPLES = ROOT / "examples"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="neighborprobe", description="What does a word's vector know of its neighbors?"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help=f"write a commented {STUDY} and word lists")
    init.add_argument("folder", type=Path, nargs="?", default=Path())
    init.add_argument("--example", metavar="NAME", help=f"start from one of: {', '.join(_example_names())}")
    preview = commands.add_parser("preview", help="show tasks' sentences and their audit, without loading a model")
    preview.add_argument("tasks", nargs="*", help="default: those that the config selects")
    preview.add_argument("--configfile", type=Path, help=f"default: {STUDY}")
    commands.add_parser("run", help=f"run {STUDY}, or a --configfile", add_help=False)
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        if options.command == "init":
            _init(options.folder, options.example)
        elif options.command == "preview":
            _preview(options.configfile, options.tasks)
        else:
            _run(others)
    except (InputError, OSError) as error:
        sys.exit(f"ERROR: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command takes it up again.")


def _example_names() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob(f"*/{STUDY}"))


def _init(folder: Path, example: str | None) -> None:
    sources = _starting_files(example)
    for path in (folder / name for name in sources):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already. Choose another folder: neighborprobe init FOLDER")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        if source.is_dir():
            shutil.copytree(source, folder / name)
        else:
            shutil.copy(source, folder / name)
    print(f"Wrote {', '.join(sources)} in {folder.resolve()}.")
    if missing := [name for name in _treebank_files(folder / STUDY) if not (folder / name).exists()]:
        print(f"This study also needs {', '.join(missing)}.")
        print("Download them from Universal Dependencies (https://universaldependencies.org) into that folder.")
    print("There, try `neighborprobe preview`, and then `neighborprobe run`.")


def _starting_files(example: str | None) -> dict[str, Path]:
    """Return the files and folders of a new study by name, each with its source."""
    if example is None:
        resources = ROOT / "resources"
        return {STUDY: resources / STUDY, SCHEMA: resources / SCHEMA, WORDS: resources / "lexicon"}
    if example not in _example_names():
        raise InputError(f"There is no example '{example}'. Choose one of: {', '.join(_example_names())}.")
    # In a checkout, an example's folder may also hold results and downloads.
    return {name: EXAMPLES / example / name for name in (STUDY, WORDS) if (EXAMPLES / example / name).exists()}


def _treebank_files(study: Path) -> list[str]:
    """Return the treebanks that an example reads. They have licenses of their own, and do not come with it."""
    treebanks = yaml.safe_load(study.read_text(encoding="utf-8")).get("treebanks", {}).values()
    return sorted({treebank[key] for treebank in treebanks for key in ("file", "train", "test") if key in treebank})


def _preview(configfile: Path | None, tasks: list[str]) -> None:
    # Imported here so that the other commands start at once.
    from neighborprobe.config import read_config
    from neighborprobe.report.preview import preview

    # The audit would log what the preview prints.
    logging.getLogger("neighborprobe.analysis.audit").disabled = True
    path = configfile or (Path(STUDY) if Path(STUDY).exists() else None)
    config = read_config(path, {"tasks": tasks} if tasks else {})
    print("\n\n".join(preview(config, task) for task in config.tasks))


def _run(arguments: list[str]) -> None:
    if Path(STUDY).exists() and not config_files(arguments):
        arguments = [*arguments, "--configfile", STUDY]
    default = f"{STUDY}, or else {PAPER}"
    run_snakemake(cache_folder() / "tools", ROOT / "Snakefile", arguments, "neighborprobe run", default)
