from neighborprobe.config import SentenceRecipe
from neighborprobe.scheduling.job import running
from neighborprobe.stimuli.lexicon import lexicon_forms, load_lexicon
from neighborprobe.storage.tables import write_table

with running(snakemake.params.job, snakemake.log[0]) as job:
    recipes = [SentenceRecipe.model_validate(recipe) for recipe in job.settings["recipes"]]
    lexicon = load_lexicon(job.settings["lexicon"], recipes)
    write_table(lexicon_forms(lexicon, recipes), snakemake.output.forms)
