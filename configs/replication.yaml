# The authors' own sentences, as their code ran them and as corrected. See docs/replication.md.
outdir: results/replication
runs: 10
# Or a local copy of that repository: --config release=path/to/context-probes
release: https://github.com/jklafka/context-probes/archive/70348ccb872e6058d229c50261a10aaa9fc53ee2.zip
encoders: [bert, gpt]     # add elmo and glove to have their claims judged too

replication:
  precision: auto         # bfloat16 where the hardware has it
  # As released, a run takes over a minute on two cores, so these are only the cells with reference figures.
  # On a GPU, run every cell: --config 'replication={cells: all, runs: 50}'
  cells:
    - [bert, subject_gender, verb]
    - [bert, verb_causative, verb]
    - [bert, verb_tense, verb]
    - [bert, identity_subject, verb]
    - [gpt, object_number, object]
    - [gpt, subject_number, subject]
