import pandas as pd

from neighborprobe.formats.results import read_results, write_table
from neighborprobe.replication.published import read_published
from neighborprobe.replication.verdicts import judge_claims
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    sources = {
        "published": read_published(snakemake.params.published),
        "corrected": read_results(snakemake.input.corrected),
        "own sentences": pd.concat(map(read_results, snakemake.params.own)),
    }
    write_table(judge_claims(sources), snakemake.output.table)
