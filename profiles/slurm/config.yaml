# ./run --workflow-profile slurm --config device=cuda      See docs/running.md.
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
# The manifest under `outdir` tells of changed settings, code and environments, and ignores their comments.
rerun-triggers: [mtime]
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
# Every rule that loads a model has the same cores and memory. For a larger model, raise them at `check_encoder`.
set-threads:
  check_encoder: &model_cores 4
  screen_candidates: *model_cores
  embed_sentences: *model_cores
  embed_temporary_stores: *model_cores
  embed_one_store: *model_cores
  score_behavior: *model_cores
  intervene: *model_cores
  trace_routes: *model_cores
set-resources:
  check_encoder: &model {mem_mb: 8000, runtime: 30}
  screen_candidates: {<<: *model, runtime: 30}
  embed_sentences: {<<: *model, runtime: 120}
  embed_temporary_stores: {<<: *model, runtime: 120}
  embed_one_store: {<<: *model, runtime: 60}
  score_behavior: {<<: *model, runtime: 60}
  intervene: {<<: *model, runtime: 240}
  trace_routes: {<<: *model, runtime: 240}
  train_probes: {mem_mb: 3000, runtime: 120}
  train_one_run: {mem_mb: 3000, runtime: 30}
  take_measure: {mem_mb: 3000, runtime: 120}
