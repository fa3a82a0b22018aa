#!/bin/bash
#SBATCH --job-name=nbody
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=00:30:00
# 512^3 particles on 16 GPUs. Submit it from the folder that holds nbody-512.toml.
#   sbatch --account=my-project nbody.sbatch [flags of run]
srun oceanhalo run nbody-512.toml --device gpu "$@"
