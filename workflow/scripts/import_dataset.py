from neighborprobe.formats.sentences import write_sentences
from neighborprobe.formats.unreadable import read_unreadable
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.readable import readable_part

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    task, sentences = snakemake.wildcards.task, load_dataset(**snakemake.params.dataset, seed=snakemake.params.seed)
    if snakemake.output.tally:
        unreadable = read_unreadable(snakemake.input.unreadable)
        sentences, tally = readable_part(task, sentences, snakemake.params.dataset["target"], unreadable)
        tally.write(task, snakemake.output.tally)
    write_sentences(sentences, snakemake.output.sentences)
