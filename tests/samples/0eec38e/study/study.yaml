runs: 1
device: cpu
tasks: [pets]
encoders: [mine]
classifiers: [linear]
datasets:
  pets: {file: pets.csv, target: noun, positions: {noun: 1, verb: 2}}
encoder_definitions:
  mine: {kind: word_vectors, path: vectors.txt}
