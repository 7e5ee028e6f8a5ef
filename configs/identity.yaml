# Does word identity keep its pattern for a smaller and a larger k than 30? See docs/replication.md.
outdir: results/identity
runs: 5
tasks: [identity_subject_10, identity_subject_100]
encoders: [bert, gpt]
task_definitions:
  identity_subject_10: {template: simple, target: subject, feature: 10 words, by: identity, identity_words: 10}
  identity_subject_100: {template: simple, target: subject, feature: 100 words, by: identity, identity_words: 100}
