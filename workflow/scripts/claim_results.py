from pathlib import Path

from neighborprobe.scheduling.jobs import job
from neighborprobe.scheduling.supervision import ResultsFolder

with job(snakemake.log[0], [], snakemake.params.seal):
    ResultsFolder(Path(snakemake.params.seal["outdir"])).claim()
