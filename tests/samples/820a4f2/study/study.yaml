runs: 1
device: cpu
tasks: [pets, trades]
encoders: [tiny]
classifiers: [linear]
keep_probes: true
interventions: {methods: [whole]}
datasets:
  pets: {file: pets.csv, target: noun, positions: {noun: 1, place: 2}}
treebanks:
  trades:
    train: train.conllu
    test: test.conllu
    words:
      subject: {upos: NOUN, deprel: nsubj, head: verb}
      verb: {upos: VERB}
    target: subject
    label: Number
encoder_definitions:
  tiny: {kind: transformers, model: tiny, layers: [0]}
