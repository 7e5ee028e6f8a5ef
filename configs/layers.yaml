# Where do BERT and GPT keep the subject's number and gender? Draws figures/layers/{task}.pdf.
# The stores take 8.0 GB: 4 encoders x 13 layers x 2 tasks x 5,000 sentences x 5 positions x 768 x 4 bytes.
# For a first look in minutes and 1.0 GB, add: --config 'sentences={train: 480, test: 120}'
outdir: results/layers
runs: 5
tasks: [subject_number, subject_gender]
encoders: [bert, gpt]
encoder_definitions:
  bert: {layers: all}
  gpt: {layers: all}
analysis:
  baselines: [random_weights]
