"""A stand-in for the conda command that spares the workflow's tests most of their waiting.

Snakemake asks conda three questions in every run, and activates an environment twice for every job, which takes
longer than most of the tests' jobs. The environments are the real ones, and all other commands go to the real conda.
"""

import atexit
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

ACTIVATE = """\
export CONDA_PREFIX="$(cd "$1" && pwd)"
export PATH="$CONDA_PREFIX/bin:$PATH"
# Snakemake takes PYTHONPATH away from its jobs.
export PYTHONPATH={startup}
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    if [ -e "$script" ]; then . "$script"; fi
done
"""
CONDA = """\
#!/bin/sh
case "$*" in
    "info --json") cat {info} ;;
    "--version") echo conda {version} ;;
    "config --get channel_priority --json") echo '{{"get": {{"channel_priority": "strict"}}}}' ;;
    *) exec {conda} "$@" ;;
esac
"""


def path_with_quick_conda():
    """Return a value for PATH under which Snakemake finds the stand-in."""
    return f"{_write_stand_in()}{os.pathsep}{os.environ['PATH']}"


@cache
def _write_stand_in():
    prefix, conda = Path(tempfile.mkdtemp(prefix="quick-conda-")), shutil.which("conda")
    atexit.register(shutil.rmtree, prefix)
    info = json.loads(subprocess.check_output([conda, "info", "--json"]))
    (prefix / "info.json").write_text(json.dumps(info | {"conda_prefix": str(prefix)}))
    (prefix / "bin").mkdir()
    (prefix / "bin/activate").write_text(ACTIVATE.format(startup=shlex.quote(str(Path(__file__).with_name("startup")))))
    paths = {"info": shlex.quote(str(prefix / "info.json")), "conda": shlex.quote(conda)}
    (prefix / "bin/conda").write_text(CONDA.format(version=info["conda_version"], **paths))
    (prefix / "bin/conda").chmod(0o755)
    return prefix / "bin"
