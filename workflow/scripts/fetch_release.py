from pathlib import Path

from neighborprobe.encoders.downloads import fetch_file
from neighborprobe.formats.places import cache_folder
from neighborprobe.replication.published import unpack_release
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    archive = fetch_file(snakemake.params.address, None, cache_folder() / "downloads")
    unpack_release(archive, Path(snakemake.params.folder))
