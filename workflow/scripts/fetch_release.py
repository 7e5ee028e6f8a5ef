from pathlib import Path

from neighborprobe.encoders.download import fetch_file
from neighborprobe.replication.protocols import unpack_release
from neighborprobe.scheduling.job import running
from neighborprobe.storage.files import cache_folder

with running(snakemake.params.job, snakemake.log[0]) as job:
    archive = fetch_file(job.settings["address"], None, cache_folder() / "downloads")
    unpack_release(archive, Path(job.settings["folder"]))
