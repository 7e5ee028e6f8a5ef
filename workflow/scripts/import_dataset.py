from neighborprobe.config.datasets import Dataset
from neighborprobe.scheduling.job import running
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.sources import folding_of
from neighborprobe.stimuli.tallies import readable_part
from neighborprobe.storage.sentences import read_unreadable, write_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    task, dataset = snakemake.wildcards.task, Dataset.model_validate(job.settings["dataset"])
    sentences = load_dataset(dataset, job.settings["seed"], folding_of(job.settings))
    if snakemake.output.tally:
        unreadable = read_unreadable(snakemake.input.unreadable)
        sentences, tally = readable_part(task, sentences, dataset.target, unreadable)
        tally.write(task, snakemake.output.tally)
    write_sentences(sentences, snakemake.output.sentences)
