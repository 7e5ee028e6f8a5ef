# What do three sizes of Pythia know and use of the subject's number and gender? Draws figures/series/{task}.pdf.
outdir: results/sizes
runs: 5
sentences: {train: 192, test: 48}
tasks: [use_subject_number, use_subject_gender]
classifiers: [linear]
interventions: {methods: [whole]}
keep_embeddings: false
encoders: [pythia]
encoder_definitions:
  pythia:
    kind: transformers
    title: Pythia
    layers: all
    series:
      axis: parameters
      members:
        70m: {model: EleutherAI/pythia-70m, revision: a39f36b100fe8a5377810d56c3f4789b9c53ac42}
        160m: {model: EleutherAI/pythia-160m, revision: 50f5173d932e8e61f858120bcb800b97af589f46}
        410m: {model: EleutherAI/pythia-410m, revision: 9879c9b5f8bea9051dcb0e68dff21493d67e9d4f}
