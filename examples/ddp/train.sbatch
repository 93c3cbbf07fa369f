#!/usr/bin/env bash
# From this folder: sbatch train.sbatch FOLDER --checkpoint /shared/run.pt
#
# Two minutes before the time limit the ranks get SIGTERM, and save. Submit it again, with any
# number of nodes, to go on. The checkpoint must be on a file system that all nodes see.
#SBATCH --job-name=pinfeed-ddp
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" torchrun \
  --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$SLURM_GPUS_ON_NODE" \
  --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$first_node:${PORT:-29500}" \
  train.py "$@"
