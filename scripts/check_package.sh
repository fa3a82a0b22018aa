#!/usr/bin/env bash
# A wheel, an sdist and an install from git each run the main job, from a folder outside the checkout.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv env
env/bin/pip install -q --upgrade pip build  # an old pip refuses git+file:///
git clone -q "$root" source
env/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }

for package in "$(echo dist/*.whl)[mpich]" "$(echo dist/*.tar.gz)[mpich]" "oceanhalo[mpich] @ git+file://$root"; do
    echo "== $package"
    env/bin/pip install -q "$package"
    env/bin/mpirun -n 8 env/bin/python -m oceanhalo.bench --layout 1x8 --steps 4 --seconds 0 --json record.json | tail -n 3
    # Templates and CUDA sources are not Python, so the main job would not miss them.
    diff <(cd source && git ls-files oceanhalo | sort) \
        <(cd env/lib/python*/site-packages && find oceanhalo -type f -not -name '*.pyc' | sort)
    env/bin/pip uninstall -qy oceanhalo
done

if env/bin/pip freeze | grep -iE '^(cupy|dpctl|dpnp|jax|nvidia|rasterio|sphinx|torch|utide)'; then
    echo "A plain install brought those, which belong in extras." >&2
    exit 1
fi
