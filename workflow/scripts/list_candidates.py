from neighborprobe.config.datasets import Dataset
from neighborprobe.config.treebanks import Treebank
from neighborprobe.scheduling.job import running
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.sources import folding_of
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.sentences import write_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    if "treebank" in job.settings:
        sentences = TreebankSearch(Treebank.model_validate(job.settings["treebank"])).candidates()
    else:
        dataset = Dataset.model_validate(job.settings["dataset"])
        sentences = load_dataset(dataset, job.settings["seed"], folding_of(job.settings))
    write_sentences(sentences, snakemake.output.candidates)
