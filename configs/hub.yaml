# The whole experiment on the encoders that need only the hub. docs/results.md shows its results.
outdir: results/hub
encoders: [bert, gpt, bert_static]
