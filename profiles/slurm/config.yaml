# ./run --workflow-profile slurm --config device=cuda      See docs/cluster.md.
# Whatever loads a model or trains goes to Slurm. Downloads, tables and figures run where you start the command.
executor: slurm
jobs: 100
software-deployment-method: [conda]
__use_yte__: true
__definitions__:
  - from os import environ
  - cache = environ.get("NEIGHBORPROBE_CACHE") or (environ.get("XDG_CACHE_HOME") or "~/.cache") + "/neighborprobe"
# All experiments share their environments.
conda-prefix: ?environ.get("SNAKEMAKE_CONDA_PREFIX") or cache + "/envs"
# Each job has a param that stands for its code and environment, and ignores their comments.
rerun-triggers: [mtime, params, input]
rerun-incomplete: true
nolock: true
scheduler: greedy
latency-wait: 60

# mem_mb is in megabytes and runtime in minutes. With `device: cuda`, each of these jobs also asks for one GPU,
# unless it only looks up vectors. The requests suit the paper on a CPU, with room to spare.
default-resources:
  mem_mb: 3000
  runtime: 60
  # slurm_account: my_account
  # slurm_partition: my_partition
set-threads:
  check_encoder: 4
  embed_sentences: 4
  embed_passing_stores: 4
  embed_one_store: 4
  score_behavior: 4
  intervene: 4
set-resources:
  check_encoder: {mem_mb: 8000, runtime: 30}
  embed_sentences: {mem_mb: 8000, runtime: 120}
  embed_passing_stores: {mem_mb: 8000, runtime: 120}
  embed_one_store: {mem_mb: 8000, runtime: 60}
  train_probes: {mem_mb: 3000, runtime: 120}
  train_one_run: {mem_mb: 3000, runtime: 30}
  take_measure: {mem_mb: 3000, runtime: 120}
  score_behavior: {mem_mb: 8000, runtime: 60}
  intervene: {mem_mb: 8000, runtime: 240}
