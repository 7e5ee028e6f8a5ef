from neighborprobe.config import Recipe
from neighborprobe.jobs import job
from neighborprobe.lexicon import load_lexicon
from neighborprobe.sentences import write_sentences
from neighborprobe.stimuli.generation import generate_sentences

with job(snakemake.log[0]):
    recipe = Recipe.model_validate(snakemake.params.recipe)
    lexicon = load_lexicon(snakemake.params.lexicon, [recipe])
    write_sentences(generate_sentences(recipe, lexicon), snakemake.output.sentences)
