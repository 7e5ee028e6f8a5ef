#!/usr/bin/env bash
# Runs a small study through profiles/slurm on a one-node Slurm that has no network, and compares it with a local run.
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. Leaves nothing running.
set -euo pipefail
script=$(realpath "$0")
run=$(dirname "$script")/../run

if [ "${1:-}" != --inside ]; then
  folder=$(mktemp -d)
  chmod 755 "$folder"
  mkdir "$folder"/{local,cluster,slurm}
  cat > "$folder/study.yaml" <<END
runs: 2
device: cpu
sentences: {train: 200, test: 60}
tasks: [subject_number]
encoders: [bert, gpt]
END
  (cd "$folder/local" && "$run" --configfile ../study.yaml)
  (cd "$folder/cluster" && "$run" --until fetch_weights --configfile ../study.yaml)
  unshare --net --pid --fork --mount-proc "$script" --inside "$folder"
  diff "$folder"/{local,cluster}/results/summary.tsv
  echo "Slurm ran these jobs, and summary.tsv is the same as the local run's:"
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
  --configfile ../study.yaml
