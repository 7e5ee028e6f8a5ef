# Where does a modern language model keep number? Draws results/figures/layers/subject_number.pdf.
runs: 2
sentences: {train: 800, test: 200}
tasks: [subject_number]
encoders: [smollm2, modernbert]
encoder_definitions:
  smollm2: {kind: transformers, title: SmolLM2-135M, model: HuggingFaceTB/SmolLM2-135M, layers: all}
  modernbert: {kind: transformers, title: ModernBERT, model: answerdotai/ModernBERT-base, layers: all}
