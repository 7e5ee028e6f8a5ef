from neighborprobe.config.treebanks import Treebank
from neighborprobe.formats.sentences import write_sentences
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.datasets import load_dataset
from neighborprobe.stimuli.treebanks import Search

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params = snakemake.params
    if params.is_treebank:
        sentences = Search(Treebank.model_validate(params.source)).candidates()
    else:
        sentences = load_dataset(**params.source, seed=params.seed)
    write_sentences(sentences, snakemake.output.candidates)
