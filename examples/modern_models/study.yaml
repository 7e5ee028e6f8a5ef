# Where does a modern language model keep number? Draws results/figures/layers/subject_number.pdf.
runs: 5
sentences: {train: 800, test: 200}
tasks: [subject_number]
encoders: [smollm2, modernbert]
encoder_definitions:
  smollm2:
    kind: transformers
    title: SmolLM2-135M
    model: HuggingFaceTB/SmolLM2-135M
    revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
    layers: all
  modernbert:
    kind: transformers
    title: ModernBERT
    model: answerdotai/ModernBERT-base
    revision: 8949b909ec900327062f0ebf497f51aef5e6f0c8
    layers: all
