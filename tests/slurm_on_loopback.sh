#!/usr/bin/env bash
# Runs a study with interventions through profiles/slurm on a one-node Slurm that has no network,
# and compares it with a local run.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. Leaves nothing running.
set -euo pipefail
script=$(realpath "$0")
checkout=$(dirname "$(dirname "$script")")
run=$checkout/run

if [ "${1:-}" != --inside ]; then
  folder=$(mktemp -d)
  chmod 755 "$folder"
  mkdir "$folder"/{local,cluster,slurm}
  # A tiny random model, made with the tests' Python.
  PYTHONPATH=$checkout/workflow/scripts:$checkout/tests python3 - "$checkout" "$folder/model" <<'END'
import subprocess, sys
from pathlib import Path
from neighborprobe.scheduling.install import ensure_environment
from neighborprobe.scheduling.machine import environment_path

python = ensure_environment(Path(sys.argv[1], ".tools"), environment_path("test")) / "bin/python"
code = """
import sys, tiny_models, transformers
tiny_models.save_model(sys.argv[1], "gpt2", "bytes", transformers.AutoModelForCausalLM)
"""
subprocess.run([python, "-c", code, sys.argv[2]], check=True)
END
  cat > "$folder/study.yaml" <<END
runs: 2
device: cpu
sentences: {train: 60, test: 40}
tasks: [use_subject_number]
classifiers: [linear]
interventions: {methods: [whole]}
encoders: [tiny]
encoder_definitions:
  tiny: {kind: transformers, model: $folder/model, layers: [0, 1]}
END
  # The local run goes first, and builds the environments. It leaves out the figures and the report.
  (cd "$folder/local" && "$run" results/{summary,behavior,interventions}.tsv --configfile ../study.yaml)
  unshare --net --pid --fork --mount-proc "$script" --inside "$folder"
  for table in summary behavior interventions; do
    diff "$folder"/{local,cluster}/results/$table.tsv
  done
  test -s "$folder/cluster/results/report.html"
  for rule in check_encoder embed_sentences train_probes score_behavior intervene; do
    test -d "$folder/cluster/.snakemake/slurm_logs/rule_$rule" || { echo "Slurm did not run $rule." >&2; exit 1; }
  done
  echo "Slurm ran these jobs, and summary.tsv, behavior.tsv and interventions.tsv are the same as the local run's:"
  grep -oE '(JobState|TimeLimit|Tres)=\S+' "$folder/slurm/jobs.txt" | paste - - - | grep COMPLETED
  rm -r "$folder"
  exit
fi

slurm=$2/slurm
ip link set lo up
# Slurm resolves no name, not even a number, on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile "$slurm/munge.key"
munged --force --key-file "$slurm/munge.key" --socket "$slurm/munge.socket" --pid-file "$slurm/munge.pid" \
  --log-file "$slurm/munge.log" --seed-file "$slurm/munge.seed"
node=$(hostname -s)
# Only in this namespace. SLURM_CONF would not do: Snakemake clears it before it starts a job's step.
mount --bind "$slurm" /etc/slurm
cat > "$slurm/slurm.conf" <<END
ClusterName=loopback
SlurmctldHost=$node(127.0.0.1)
AuthInfo=socket=$slurm/munge.socket
StateSaveLocation=$slurm/state
SlurmdSpoolDir=$slurm/spool
SlurmctldPidFile=$slurm/slurmctld.pid
SlurmdPidFile=$slurm/slurmd.pid
SlurmctldLogFile=$slurm/slurmctld.log
SlurmdLogFile=$slurm/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$slurm/jobs.txt
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
END
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader | grep -q idle; do sleep 1; done'
cd "$2/cluster"
"$run" --workflow-profile slurm --slurm-status-command squeue --slurm-init-seconds-before-status-checks 5 \
  --slurm-keep-successful-logs --configfile ../study.yaml
