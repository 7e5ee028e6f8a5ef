"""A figure's files, and the record from which a notebook draws it again."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure as Figure

from neighborprobe.config.fields import unknown
from neighborprobe.config.loading import changed_figure_settings
from neighborprobe.errors import InputError
from neighborprobe.extensions import FIGURE_KINDS, load
from neighborprobe.figures.sheet import Sheet
from neighborprobe.figures.style import save_figure
from neighborprobe.figures.subject import Subject
from neighborprobe.formats.files import check_format, read_json, whole_file, write_json
from neighborprobe.formats.results import write_table

FORMAT_VERSION = 1
RECORDS = "drawings"


def publish(kind: str, planned: dict[str, Any], outdir: str, files: Mapping[str, str]) -> None:
    """`planned` comes from `Drawings.subject`. `files` has pdf, png, caption and record, and perhaps svg and data."""
    subject = Subject.from_plan(planned)
    figure = load(FIGURE_KINDS[kind])(subject)
    save_figure(figure, files["pdf"], files["png"], files.get("svg"))
    if isinstance(figure, Sheet):
        data, caption = figure.data, figure.caption
    else:
        data = subject.table(next(iter(subject.tables))) if subject.tables else subject.summary()
        caption = FIGURE_KINDS[kind].caption.format(", ".join(task.name for task in subject.tasks))
    if "data" in files:
        write_table(data, files["data"])
    with whole_file(files["caption"]) as partial:
        partial.write_text(f"{caption}\n", encoding="utf-8")
    # Relative names survive a move of the results folder.
    portable = _with_paths(planned, lambda path: str(Path(path).relative_to(outdir)))
    write_json(files["record"], {"format_version": FORMAT_VERSION, "kind": kind, "subject": portable})


def redraw(outdir: str | Path, name: str, title: str | None, settings: Mapping[str, Any]) -> Figure:
    """`name` is the figure's path under `outdir`, with or without "figures/" and a suffix."""
    outdir = Path(outdir).expanduser()
    folder = outdir / RECORDS
    records = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.json"))}
    if not records:
        raise InputError(f"{outdir} has no record of a figure. Run the workflow first, or check `outdir`.")
    stem = name[:-4] if name.endswith((".pdf", ".png", ".svg")) else name
    if (path := records.get(stem) or records.get(f"figures/{stem}")) is None:
        raise InputError(f"{outdir}: {unknown('figure', name, records)}")
    record = read_json(path)
    check_format(path, record.get("format_version"), FORMAT_VERSION)
    planned = _with_paths(record["subject"], lambda path: str(outdir / path))
    planned["settings"] = changed_figure_settings(
        planned["settings"], settings, planned["palette"], planned["positions"]
    )
    if title is not None:
        planned["title"], planned["settings"]["titles"] = title, True
    figure: Figure = load(FIGURE_KINDS[record["kind"]])(Subject.from_plan(planned))
    return figure


def _with_paths(planned: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    return planned | {
        "tasks": [task | {"table": change(task["table"])} for task in planned["tasks"]],
        "receipts": list(map(change, planned["receipts"])),
        "tables": {name: change(path) for name, path in planned["tables"].items()},
    }
