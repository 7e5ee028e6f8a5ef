# Everything that needs no torch: sentences, downloads, word vectors, statistics and figures.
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
  - seaborn-base=0.13.2
  - matplotlib-base=3.11.2
  - jinja2=3.1.6
  - pooch=1.9.0
  - conllu=6.0.0
  - openpyxl=3.1.5
