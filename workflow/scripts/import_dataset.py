from neighborprobe.jobs import job
from neighborprobe.sentences import write_sentences
from neighborprobe.stimuli.datasets import load_dataset

with job(snakemake.log[0]):
    sentences = load_dataset(**snakemake.params.dataset, seed=snakemake.params.seed)
    write_sentences(sentences, snakemake.output.sentences)
