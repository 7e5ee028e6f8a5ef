"""Where the workflow's own files and the cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# The folder of the Snakefile. A wheel carries the workflow inside the package.
ROOT = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[2]


def cache_folder() -> Path:
    """Where every experiment keeps its environments and downloads."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "neighborprobe"
    return Path(os.environ.get("NEIGHBORPROBE_CACHE") or default).expanduser().resolve()
