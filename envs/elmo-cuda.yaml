# elmo.yaml with PyPI's PyTorch, which brings CUDA.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10.22
  - pip=25.3
  - setuptools=80.9.0
  - numpy=1.26.4
  - h5py=3.16.0
  - tqdm=4.67.1
  - pip:
      - torch==2.10.0
      - torchvision==0.25.0
