# Where does erasing the subject's number cost BERT its agreement? docs/results.md has the map.
outdir: results/erasure
runs: 5
sentences: {train: 160, test: 40}
tasks: [use_subject_number, use_attractor]
encoders: [bert]
encoder_definitions:
  bert: {layers: all}
classifiers: [linear]
interventions: {methods: [erase, erase_random]}
