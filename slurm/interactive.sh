#!/bin/bash
# A shell that holds 4 GPUs for an hour. In it, start each command with srun, as in: srun oceanhalo doctor
#   bash interactive.sh --account=my-project
exec salloc --nodes=1 --ntasks-per-node=4 --gpus-per-node=4 --time=01:00:00 "$@"
