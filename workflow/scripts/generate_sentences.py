from neighborprobe.config import SentenceRecipe
from neighborprobe.scheduling.job import running
from neighborprobe.stimuli.lexicon import load_lexicon
from neighborprobe.stimuli.templates import generate_sentences
from neighborprobe.storage.sentences import write_sentences

with running(snakemake.params.job, snakemake.log[0]) as job:
    for settings, table in zip(job.settings["recipes"], snakemake.output, strict=True):
        recipe = SentenceRecipe.model_validate(settings)
        lexicon = load_lexicon(job.settings["lexicon"], [recipe])
        write_sentences(generate_sentences(recipe, lexicon), table)
