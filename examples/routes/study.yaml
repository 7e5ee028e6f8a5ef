# By which attention heads does the subject's number reach the choice between "is" and "are"?
# Draws results/figures/routes/use_attractor.pdf. docs/routes.md goes through it.
runs: 5
sentences: {train: 160, test: 40}
classifiers: [linear]
tasks: [use_attractor]      # The lawyer near the judges really ___ here.
encoders: [pythia]
encoder_definitions:
  pythia:
    kind: transformers
    title: pythia-70m
    model: EleutherAI/pythia-70m
    revision: a39f36b100fe8a5377810d56c3f4789b9c53ac42
routes:
  read: [answer]            # add a position, such as other, to read a probe there
  messages: 20
  heads: true
