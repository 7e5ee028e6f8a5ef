# Which words know the subject's number, and which does the model use to choose "is" or "are"?
# Draws results/figures/use/agreement.pdf.
runs: 5
sentences: {train: 240, test: 60}
classifiers: [linear]
tasks: [agreement]
encoders: [pythia]
encoder_definitions:
  pythia:
    kind: transformers
    title: pythia-70m
    model: EleutherAI/pythia-70m
    revision: a39f36b100fe8a5377810d56c3f4789b9c53ac42
    layers: all
interventions: {methods: [whole, mean]}

templates:
  attractor:
    text: "{det1} {subject} {prep} {det2} {other} ___ here."
    positions: [det1, subject, prep, det2, other]
    slots:
      det1: {word: the}
      subject: {table: nouns, where: {class: person}}
      prep: {word: near}
      det2: {word: the}
      other: {table: nouns, form: singular, where: {class: person}}
task_definitions:
  agreement:
    template: attractor
    target: subject
    feature: number
    by: form
    labels: [singular, plural]
    predicts: {singular: [is, was], plural: [are, were]}
figure_titles: {agreement: "The subject's number, and the choice of verb"}
