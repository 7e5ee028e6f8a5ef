# Lets a bare `snakemake results/fig4.pdf` work.
cores: all
software-deployment-method: [conda]
__use_yte__: true
__definitions__:
  - from os import environ
  - cache = environ.get("NEIGHBORPROBE_CACHE") or (environ.get("XDG_CACHE_HOME") or "~/.cache") + "/neighborprobe"
# All experiments share their environments.
conda-prefix: ?environ.get("SNAKEMAKE_CONDA_PREFIX") or cache + "/envs"
# The manifest under `outdir` tells of changed settings, code and environments, and ignores their comments.
rerun-triggers: [mtime]
# After a kill, the same command goes on. The workflow holds a lock of its own that ends with the process.
rerun-incomplete: true
nolock: true
scheduler: greedy
