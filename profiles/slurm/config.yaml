# ./run --workflow-profile slurm --config device=cuda      See docs/cluster.md.
# Embedding and training go to Slurm. Downloads, checks, tables and figures run where you start the command.
executor: slurm
jobs: 100
software-deployment-method: [conda]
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
  embed_sentences: 4
  embed_one_store: 4
set-resources:
  embed_sentences: {mem_mb: 8000, runtime: 120}
  embed_one_store: {mem_mb: 8000, runtime: 60}
  train_probes: {mem_mb: 3000, runtime: 120}
  train_one_run: {mem_mb: 3000, runtime: 30}
  take_measure: {mem_mb: 3000, runtime: 120}
