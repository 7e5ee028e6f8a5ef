# Makes the library importable, and refuses a Snakemake that cannot run the workflow.

import sys
from pathlib import Path

import snakemake

sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent / "workflow/scripts"))

from neighborprobe.scheduling.install import check_snakemake
from neighborprobe.scheduling.progress import plain_errors

with plain_errors():
    check_snakemake(snakemake.__version__)
