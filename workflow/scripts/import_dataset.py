from neighborprobe.formats.sentences import write_sentences
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.datasets import load_dataset

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    sentences = load_dataset(**snakemake.params.dataset, seed=snakemake.params.seed)
    write_sentences(sentences, snakemake.output.sentences)
