# elmo.yaml for ARM processors, which have no MKL.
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
  - pytorch=2.10.0=cpu_generic*
  - torchvision=0.26.0=cpu*
