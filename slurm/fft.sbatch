#!/bin/bash
#SBATCH --job-name=fft
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --time=00:15:00
# The distributed FFT at 512^3, on 8 GPUs.
#   sbatch --account=my-project fft.sbatch [flags of bench]
srun oceanhalo bench --model fft --grid 512x512x512 --device gpu --json "fft-$SLURM_JOB_ID.json" "$@"
