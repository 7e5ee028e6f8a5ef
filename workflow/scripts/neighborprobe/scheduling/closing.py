"""The last words on a terminal: what a run found, or why it failed."""

import re
from contextlib import suppress
from pathlib import Path

from neighborprobe.formats.files import read_json
from neighborprobe.scheduling.jobs import logged_messages
from neighborprobe.scheduling.progress import Job

# What Python or the shell says of a job that ended before it could log anything.
LAST_WORDS = re.compile(
    r"^(?!\S*CalledProcessError)[\w.]*Error: .+|Segmentation fault|Illegal instruction|SIG(?:SEGV|ILL|BUS|ABRT)", re.M
)
KILLED = re.compile(r"SIGKILL|exit status 137|OUT_OF_MEMORY")
LINES_OF_AN_ERROR = 6


def read_findings(report: Path) -> tuple[list[str], str]:
    """The report's findings, and how to read them."""
    with suppress(OSError, ValueError):
        found = read_json(report.with_name("findings.json"))
        return found["findings"], found["note"]
    return [], ""


def causes_of_failure(job: Job, since: float, output: str) -> list[str]:
    """`output` is what Snakemake and the jobs have printed since this one began, at the time `since`."""
    logs = [Path(job.log)] if job.log and Path(job.log).is_file() and Path(job.log).stat().st_mtime >= since else []
    if causes := logged_messages(logs, "ERROR"):
        return causes
    if KILLED.search(output):
        return [f"The step {job.title} was killed, as happens when memory runs out. Try fewer --cores, or more memory."]
    said = LAST_WORDS.findall(output)
    return [f"The step {job.title} failed: {said[-1]}" if said else f"The step {job.title} failed without a message."]


def shortened(error: str) -> str:
    """Snakemake names the trouble in its first lines, and what it quotes of conda or Python ends with the cause."""
    lines = [line for line in error.splitlines() if line.strip()]
    return "\n".join(lines if len(lines) <= LINES_OF_AN_ERROR else [*lines[:2], "...", *lines[3 - LINES_OF_AN_ERROR :]])
