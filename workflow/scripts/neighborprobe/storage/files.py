"""Where our files are, how they are written whole or not at all, and digests of what they were made from."""

import hashlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

from neighborprobe.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# The folder of the Snakefile. A wheel carries the workflow inside the package.
ROOT = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[2]
# The version of config.json, which the rules write and `Results` reads.
CONFIG_FORMAT = 1


def cache_folder() -> Path:
    """Where every experiment keeps its environments and downloads."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "neighborprobe"
    return Path(os.environ.get("NEIGHBORPROBE_CACHE") or default).expanduser().resolve()


# It gets a file's temporary name and its final one, and returns the context in which the file is written.
Watcher = Callable[[Path, Path], AbstractContextManager[None]]
_watcher: Watcher | None = None


@contextmanager
def watch_writes(watcher: Watcher) -> Iterator[None]:
    """Have every file that this process writes go past `watcher`, which is how a run keeps its manifest."""
    global _watcher
    outer, _watcher = _watcher, watcher
    try:
        yield
    finally:
        _watcher = outer


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` once the block has succeeded."""
    path = Path(path)
    # The name is unique because a job that outlives a killed Snakemake may be writing the same file.
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with _watcher(partial, path) if _watcher else nullcontext():
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
        os.replace(partial, path)
    finally:
        if partial.exists():
            partial.unlink()


def write_json(path: str | Path, content: Any) -> None:
    with whole_file(path) as partial:
        partial.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(*parts: Any) -> str:
    """A short digest of plain values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*identity: Any) -> int:
    """A seed that depends on `identity` alone, so no result depends on the order of the work."""
    return int(fingerprint(*identity)[:12], 16)


def loaded_versions() -> dict[str, str]:
    """The versions of those libraries behind the numbers that this process has imported."""
    libraries = ("allennlp",) if "allennlp" in sys.modules else ("torch", "transformers")
    return {name: metadata.version(name) for name in libraries if name in sys.modules}


def check_format(path: str | Path, found: Any, known: int) -> None:
    if found is None or found > known:
        cause = "has no format version" if found is None else f"has format {found}, from a newer neighborprobe"
        raise InputError(f"{path} {cause}. This release reads formats up to {known}.")


def why_unreadable(path: str | Path, error: Exception, damaged: InputError) -> InputError:
    """The error for a stored file that did not open. One that the system withholds is not called `damaged`."""
    if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
        return InputError(f"{path} cannot be read: {os.strerror(error.errno)}.")
    return damaged
