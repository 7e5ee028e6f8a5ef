"""The `neighborprobe` command."""

import argparse
import logging
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from neighborprobe import __version__
from neighborprobe.config import read_config
from neighborprobe.errors import InputError
from neighborprobe.scheduling.launch import SHOW_JOBS, config_files, run_snakemake
from neighborprobe.storage.files import ROOT, cache_folder

STUDY = "study.yaml"
SCHEMA = "config.schema.json"  # the study's first line links to it, for editors


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="neighborprobe", description="What does a word's vector know of its neighbors?"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help=f"write a commented {STUDY} and word lists")
    init.add_argument("folder", type=Path, nargs="?", default=Path())
    preview = commands.add_parser("preview", help="show tasks' sentences and their audit, without loading a model")
    preview.add_argument("tasks", nargs="*", help="default: those that the config selects")
    preview.add_argument("--configfile", type=Path, help=f"default: {STUDY}")
    about = f"run {STUDY}, or a --configfile; {SHOW_JOBS} shows Snakemake's own text, and other arguments go to it"
    commands.add_parser("run", help=about, add_help=False)
    options, others = parser.parse_known_args(arguments)
    if others and options.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        if options.command == "init":
            _init(options.folder)
        elif options.command == "preview":
            _preview(options.configfile, options.tasks)
        else:
            _run(others)
    except (InputError, OSError) as error:
        sys.exit(f"ERROR: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command takes it up again.")


def _init(folder: Path) -> None:
    for path in (folder / STUDY, folder / SCHEMA, folder / "words"):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already. Choose another folder: neighborprobe init FOLDER")
    shutil.copytree(ROOT / "resources/lexicon", folder / "words")
    for name in (STUDY, SCHEMA):
        shutil.copy(ROOT / "resources" / name, folder)
    print(f"Wrote {STUDY}, {SCHEMA} and words/ in {folder.resolve()}.")
    print("There, try `neighborprobe preview`, and then `neighborprobe run`.")


def _preview(configfile: Path | None, tasks: list[str]) -> None:
    # Imported here so that the other commands start at once.
    from neighborprobe.report.preview import preview

    # The audit would log what the preview prints.
    logging.getLogger("neighborprobe.analysis.audit").disabled = True
    path = configfile or (Path(STUDY) if Path(STUDY).exists() else None)
    config = read_config(path, {"tasks": tasks} if tasks else {})
    print("\n\n".join(preview(config, task) for task in config.tasks))


def _run(arguments: list[str]) -> None:
    if Path(STUDY).exists() and not config_files(arguments):
        arguments = [*arguments, "--configfile", STUDY]
    run_snakemake(cache_folder() / "tools", ROOT / "Snakefile", arguments)
