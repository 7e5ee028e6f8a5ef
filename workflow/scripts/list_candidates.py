from neighborprobe.config.datasets import Dataset
from neighborprobe.config.treebanks import Treebank
from neighborprobe.scheduling.job import running
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.treebanks import TreebankSearch
from neighborprobe.storage.sentences import write_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    if "treebank" in job.settings:
        sentences = TreebankSearch(Treebank.model_validate(job.settings["treebank"])).candidates()
    else:
        sentences = load_dataset(Dataset.model_validate(job.settings["dataset"]), job.settings["seed"])
    write_sentences(sentences, snakemake.output.candidates)
