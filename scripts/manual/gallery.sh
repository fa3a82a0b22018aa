#!/usr/bin/env bash
# Run the examples, and put their pictures in docs/pictures. The argument is a relief file for the Chile tsunami.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
relief="$(realpath "${1:?give a relief file that covers examples/chile2010.toml}")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cp "$root"/examples/*.{py,toml} "$root"/examples/inversions/*.py "$work"
cd "$work"

for script in *.py; do
    python "$script" >"${script%.py}.log"
done
python -c "
import matplotlib.pyplot as plt, numpy as np
plt.figure(figsize=(6, 4), layout='constrained').gca().set(xlabel='step', ylabel='loss')
plt.plot(np.loadtxt('split_network.log', usecols=3), '.-')
plt.savefig('split_network.png')"

for case in hump island heat double_gyre universe tsunami_bay hurricane_surge; do
    oceanhalo run "$case.toml"
done
oceanhalo run chile2010.toml --set "model.bed.path=$relief" --set grid.x.cells=360 --set grid.y.cells=360
oceanhalo plot hump.h5 --field eta --frame 3 -o hump.png
oceanhalo plot island.h5 --field eta --frame 27 -o island.png
oceanhalo plot heat.h5 --field T -o heat.png
oceanhalo plot double_gyre.h5 --field speed -o double_gyre.png
oceanhalo plot chile2010.h5 --field arrival -o chile2010.png

# Only those that a page shows, with fewer colours to keep the repository small.
for picture in *.png; do
    if grep -qF "pictures/$picture" "$root"/docs/*.md; then
        python -c "import sys; from PIL import Image; Image.open(sys.argv[1]).convert('RGB').quantize().save(sys.argv[2])" \
            "$picture" "$root/docs/pictures/$picture"
    fi
done
