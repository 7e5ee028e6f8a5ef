from pathlib import Path

from neighborprobe.bootstrap import cache_folder
from neighborprobe.downloads import fetch_file
from neighborprobe.jobs import job
from neighborprobe.replication.published import unpack_release

with job(snakemake.log[0]):
    archive = fetch_file(snakemake.params.address, None, cache_folder() / "downloads")
    unpack_release(archive, Path(snakemake.params.folder))
