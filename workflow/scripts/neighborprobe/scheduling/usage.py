"""A worker's memory and processor time, for its job's file under `benchmarks/`.

Snakemake measures the process that it started, which after a warm start only waits.
"""

import time
from collections.abc import Iterable
from pathlib import Path

from neighborprobe.formats.cells import read_rows, write_rows
from neighborprobe.formats.files import fingerprint, read_json, write_json

_began: float | None = None


def begin_measuring(began: float) -> None:
    global _began
    _began = began


def record_usage(log: str) -> None:
    """Save a worker's figures. Any other job leaves the measuring to Snakemake."""
    path = _record_file(log)
    if _began is None:
        path.unlink(missing_ok=True)
        return
    import resource  # Windows has none, and must get as far as the message that refuses it.

    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime
    figures = {
        "max_rss": max(own.ru_maxrss, children.ru_maxrss) / 1024,
        "io_in": (own.ru_inblock + children.ru_inblock) / 2048,
        "io_out": (own.ru_oublock + children.ru_oublock) / 2048,
        "mean_load": 100 * seconds / (time.monotonic() - _began),
        "cpu_time": seconds,
    }
    unknown = dict.fromkeys(("max_vms", "max_uss", "max_pss"), "NA")
    write_json(path, {name: f"{value:.2f}" for name, value in figures.items()} | unknown)


def correct_benchmarks(outdir: Path, logs: Iterable[Path]) -> None:
    for log in logs:
        record = _record_file(log)
        if not record.exists():
            continue
        table = outdir / "benchmarks" / log.relative_to(outdir / "logs").with_suffix(".tsv")
        if table.exists() and table.stat().st_mtime_ns >= record.stat().st_mtime_ns:
            (header, *rows), figures = read_rows(table), read_json(record)
            write_rows(table, header, ([figures.get(*cell) for cell in zip(header, row, strict=True)] for row in rows))
        record.unlink()


def _record_file(log: str | Path) -> Path:
    return Path(".snakemake/neighborprobe-jobs", f"{fingerprint(str(log))}.usage")
