# torch.yaml with LEACE and scikit-learn, for interventions.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13.16
  - numpy=2.5.4
  - pandas=3.0.6
  - scipy=1.18.1
  - scikit-learn=1.9.1
  - pydantic=2.13.4
  - pyyaml=6.0.3
  - h5py=3.16.0
  - tqdm=4.70.1
  - huggingface_hub=1.32.0
  - pytorch=2.10.0=cpu_mkl*
  - transformers=5.9.0
  - tokenizers=0.22.2
  - sentencepiece=0.2.1
  - protobuf=6.33.5
  - pip=25.3
  - pip:
      - concept-erasure==0.2.4
