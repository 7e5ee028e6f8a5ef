"""Make a manifest for a results folder of version 0.1.0 or 0.2.0, from the records that those versions kept."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from neighborprobe.storage.files import file_digest, read_json
from neighborprobe.storage.manifest import Entry, stamp

NOT_A_RECORD = (OSError, ValueError, TypeError, KeyError, AttributeError)
# Neither version listed these files, or not before their job had ended. They are known by what they say of themselves.
SIGNATURES = {
    "logs/**/*.log": rb"\A(\Z|INFO: |WARNING: |ERROR: )",
    "benchmarks/**/*.tsv": rb"\As\th:m:s\t",
    "receipts/last-run": rb"\A[0-9a-f]{32}\Z",
    "receipts/repairs": rb'\A\{\n "',
    "receipts/owner": rb"\A[0-9a-f]{16}( [0-9a-f]{32})?\n\Z",
    "receipts/cleared/*/*": rb"\A\Z",
    "receipts/**/*.json": rb'\A\{\s*"format_version": 1,\s*"files"',
}
OBSOLETE_RECORDS = ("receipts/last-run", "receipts/repairs", "receipts/owner")
RESULT_SIGNATURES = {
    "embeddings/*/*/*.h5": rb"(?s)\Aneighborprobe store|\A\x89HDF.*sentences_sha256",
    "probes/*/*/*/*/run-*.json": rb'\A\{\s*"format_version"',
    "measures/*/*/*/*/*.json": rb'\A\{\s*"format_version"',
    "probes/*/*/*/*/weights/*/run-*.npz": rb"(?s)\APK.{28}arr_0\.npy",
    "effects/**/*.npz": rb"(?s)\APK.{28}header\.npy",
}
# Version 0.1.0 sealed nothing. A job's log is its record of the job, and these are the files of each.
OUTPUTS_BY_LOG = {
    r"draw/(.+)": [r"\1.pdf", r"\1.png"],
    r"sentences/(.+)": [r"sentences/\1.tsv"],
    r"check_encoder/(.+)": [r"checks/lexicon/\1.tsv", r"checks/disk/\1.json"],
    r"(audit|controls)(/.+|)": [r"checks/\1\2.tsv"],
    r"check_lexicon": ["checks/lexicon.tsv"],
    r"prepare": ["checks/disk.json"],
    r"report": ["report.html"],
    r"save_config": ["config.json"],
    r"comparison": ["comparison.tsv", "checks/moving_most.json"],
    r"(summary|comparisons|chance|conditions|baselines|folds|selectivity|description_length|ablation|claims)": [
        r"\1.tsv"
    ],
}
# No config gives this fingerprint, so the next run sets such a file aside.
UNKNOWN_JOB = {"stage": "", "wildcards": {}, "fingerprint": ""}


def older_entries(outdir: Path) -> dict[str, Entry]:
    """Return the files that an older version wrote in this folder. There are none if it never worked here."""
    if not _files_with(outdir, {"receipts/owner": SIGNATURES["receipts/owner"]}):
        return {}
    records = _files_with(outdir, SIGNATURES)
    entries = [Entry(name, file_digest(outdir / name)) for name in records]
    entries += map(Entry, [*_files_with(outdir, RESULT_SIGNATURES), *_unfinished(outdir)])
    for name in records:
        if name.startswith("receipts/") and name.endswith(".json"):
            entries += _from_receipt(outdir, name)
    entries += [Entry(name, is_scratch=True) for name in records if name in OBSOLETE_RECORDS]
    seals = list(_from_seals(outdir))
    jobs = [name.removeprefix("logs/").removesuffix(".log") for name in records if name.startswith("logs/")]
    if not seals:
        jobs += _jobs_in_config(outdir)
    for name in _unsealed_outputs(jobs):
        # Version 0.2.0 set aside all that 0.1.0 had made, but for these.
        if not seals or name.startswith(("sentences/", "checks/disk")):
            entries.append(Entry(name, made_by=UNKNOWN_JOB))
    entries += seals
    return {entry.file: entry for entry in entries if os.path.lexists(outdir / entry.file)}


def _files_with(outdir: Path, signatures: dict[str, bytes]) -> list[str]:
    names = []
    for pattern, signature in signatures.items():
        for path in outdir.glob(pattern):
            with suppress(OSError), open(path, "rb") as file:
                if re.search(signature, file.read(1 << 14)):
                    names.append(path.relative_to(outdir).as_posix())
    return names


def _from_receipt(outdir: Path, name: str) -> Iterator[Entry]:
    """Yield the stores, runs and effects that a receipt lists, if they have not changed since."""
    # Those receipts list a model's files, which may be the user's own.
    if name.startswith("receipts/weights/"):
        return
    with suppress(*NOT_A_RECORD):
        for relative, known in read_json(outdir / name)["files"].items():
            file = os.path.normpath(Path(name).parent / relative)
            if not file.startswith("..") and stamp(outdir / file) == known:
                yield Entry(file, file_digest(outdir / file))


def _from_seals(outdir: Path) -> Iterator[Entry]:
    """Yield each output for which version 0.2.0 kept a seal (a file with its checksum), and the seal, to be deleted."""
    folder = outdir / "receipts/seals"
    for path in folder.rglob("*.seal"):
        with suppress(*NOT_A_RECORD):
            seal = read_json(path)
            yield Entry(path.relative_to(folder).with_suffix("").as_posix(), seal["sha256"], made_by=UNKNOWN_JOB)
            yield Entry(path.relative_to(outdir).as_posix(), is_scratch=True)


def _jobs_in_config(outdir: Path) -> list[str]:
    """Return the jobs that every run of version 0.1.0 had for the tasks in its config.json."""
    try:
        tasks = read_json(outdir / "config.json")["config"]["tasks"]
        return ["save_config", "summary", "audit", "controls", *(f"sentences/{task}" for task in tasks)]
    except NOT_A_RECORD:
        return []


def _unsealed_outputs(jobs: list[str]) -> Iterator[str]:
    """Yield the outputs of these jobs of version 0.1.0, which kept no list of them."""
    for job in jobs:
        for pattern, outputs in OUTPUTS_BY_LOG.items():
            if match := re.fullmatch(pattern, job):
                yield from map(match.expand, outputs)


def _unfinished(outdir: Path) -> Iterator[str]:
    """Yield the outputs that Snakemake has marked as begun, and the temporary folders that a failed run left."""
    outputs = []
    marks = Path(".snakemake/incomplete")
    for mark in marks.rglob("*"):
        with suppress(ValueError):
            encoded = "".join(part.removeprefix("@") for part in mark.relative_to(marks).parts)
            outputs.append(Path(base64.urlsafe_b64decode(encoded).decode()))
    for pattern in ("temporary/weights/*/receipt.json", "temporary/embeddings/*/*/receipt.json"):
        receipts = _files_with(outdir, {pattern: SIGNATURES["receipts/**/*.json"]})
        outputs += [(outdir / receipt).parent for receipt in receipts]
    for output in outputs:
        if output.is_relative_to(outdir) and output != outdir:
            for path in [output, *output.rglob("*")]:
                if path.is_symlink() or path.is_file():
                    yield path.relative_to(outdir).as_posix()
