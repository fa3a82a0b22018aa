#!/bin/bash
# Weak scaling from 1 to 8 GPUs, on a small tile and a large one. Run it on a login node:
#   bash campaigns.sh --site sites/open-mpi.toml --submit
# and when the jobs have ended:
#   oceanhalo report weak-4096x256 weak-4096x4096
set -e
for tile in 4096x256 4096x4096; do
    oceanhalo campaign --shapes 1x1,1x4,2x2,2x4,4x1,4x2 --tile "$tile" --layout 1xN --out "weak-$tile" "$@"
done
