#!/bin/bash
#SBATCH --job-name=long-run
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
# A run that outlasts the time limit. Five minutes before it, Slurm signals the ranks, which write a checkpoint and
# stop; the job then goes back into the queue. Allow more than 300 s if a checkpoint takes longer.
#   sbatch --account=my-project long-run.sbatch CASE.toml OUTPUT.h5 [flags of run]
set -eo pipefail
case=${1:?give the run file} output=${2:?give the output file that the run file names}
most_restarts=50

# A run that fails ends the job here, and is not requeued.
srun oceanhalo run "$case" --resume --device gpu "${@:3}"

finished=$(oceanhalo inspect "$output" --finished)
if [[ $finished == true ]]; then
    exit 0
elif ((${SLURM_RESTART_COUNT:-0} >= most_restarts)); then
    echo "Not finished after $most_restarts restarts. Submit this again to go on." >&2
    exit 1
fi
scontrol requeue "$SLURM_JOB_ID"
