#!/bin/bash
#SBATCH --job-name=weak-scaling
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --time=00:15:00
# Weak scaling on 8 GPUs, on a small tile and a large one. Each launch also times one GPU alone.
#   sbatch --account=my-project weak-scaling.sbatch [flags of bench]
set -e
for tile in 4096x256 4096x4096; do
    srun oceanhalo bench --tile "$tile" --layout "1x$SLURM_NTASKS" --device gpu \
        --json "weak-$tile-$SLURM_JOB_ID.json" "$@"
done
