# Which heads of BERT and GPT carry the subject's features to its neighbors, and its number to the answer?
# Draws figures/routes/{task}.pdf. docs/results.md has the answer.
outdir: results/routes
runs: 5
# The probes are trained on all 400 sentences of a task. The 100 that are traced hold every one of its target words.
sentences: {train: 320, test: 80}
tasks: [use_attractor, subject_number, subject_gender, subject_animacy]
encoders: [bert, gpt]
classifiers: [linear]
# The first task has the answer, and the others have the verb and the object.
routes: {read: [answer, verb, object], sentences: 100}
# How much do the words around the subject matter to the answer, one at a time and all at once?
interventions:
  methods: [whole]
  together: {neighbors: [det1, prep, det2, other]}

# The built-in sentences, with the second "the" as a position too.
templates:
  singular_attractor: &with_det2
    text: "{det1} {subject} {prep} {det2} {other} really ___ here."
    positions: [det1, subject, prep, det2, other, blank]
    slots: {det2: {word: the}}
  plural_attractor: *with_det2
