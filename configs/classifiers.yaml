# Do the paper's three classifiers agree? See docs/replication.md.
outdir: results/classifiers
runs: 5
tasks: [subject_gender]
encoders: [bert, gpt]
classifiers: [mlp1024, mlp20x3, mlp1024x3]
