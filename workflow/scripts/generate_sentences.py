from neighborprobe.config import SentenceRecipe
from neighborprobe.formats.sentences import write_sentences
from neighborprobe.scheduling.jobs import job
from neighborprobe.stimuli.generation import generate_sentences
from neighborprobe.stimuli.lexicon import load_lexicon

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    recipe = SentenceRecipe.model_validate(snakemake.params.recipe)
    lexicon = load_lexicon(snakemake.params.lexicon, [recipe])
    write_sentences(generate_sentences(recipe, lexicon), snakemake.output.sentences)
