import pandas as pd

from neighborprobe.files import write_table
from neighborprobe.jobs import job
from neighborprobe.replication.published import read_published
from neighborprobe.replication.verdicts import judge_claims
from neighborprobe.results import read_results

with job(snakemake.log[0]):
    sources = {
        "published": read_published(snakemake.input.published),
        "corrected": read_results(snakemake.input.corrected),
        "own sentences": pd.concat(map(read_results, snakemake.input.own)),
    }
    write_table(judge_claims(sources), snakemake.output.table)
