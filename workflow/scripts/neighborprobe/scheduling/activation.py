"""A quick `activate` for our own conda. Snakemake calls it twice a job, and conda's takes half a second."""

import shlex
from pathlib import Path

from neighborprobe.formats.files import whole_file

# An environment that is given by name, or that has variables of its own, is left to conda.
ACTIVATE = """\
if [ -d "$1/conda-meta" ] && [ ! -e "$1/conda-meta/state" ] && [ ! -e "$1/etc/conda/env_vars.d" ]; then
    CONDA_PREFIX=$(cd "$1" && pwd)
    export CONDA_PREFIX PATH="$CONDA_PREFIX/bin:$PATH"
    for _script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
        if [ -e "$_script" ]; then . "$_script"; fi
    done
else
    . {profile} && conda activate "$@"
fi
"""


def quicken_activation(conda: Path) -> None:
    script = conda / "bin/activate"
    text = ACTIVATE.format(profile=shlex.quote(str(conda / "etc/profile.d/conda.sh")))
    if script.exists() and script.read_text() != text:
        with whole_file(script) as partial:
            partial.write_text(text)
