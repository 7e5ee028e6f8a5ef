# The embeddings that the benchmarks read.
outdir: results/benchmark
runs: 1
encoders: [bert, gpt, bert_static]
tasks: [subject_number, subject_gender, verb_causative, identity_subject, distance_subject_gender]
