# Lets a bare `snakemake results/fig4.pdf` work.
cores: all
software-deployment-method: [conda]
__use_yte__: true
__definitions__:
  - from os import environ
  - cache = environ.get("NEIGHBORPROBE_CACHE") or (environ.get("XDG_CACHE_HOME") or "~/.cache") + "/neighborprobe"
# All experiments share their environments.
conda-prefix: ?environ.get("SNAKEMAKE_CONDA_PREFIX") or cache + "/envs"
# Each job has a param that stands for its code and environment, and ignores their comments.
rerun-triggers: [mtime, params, input]
# After a kill, the same command goes on. The workflow holds a lock of its own that ends with the process.
rerun-incomplete: true
nolock: true
scheduler: greedy
