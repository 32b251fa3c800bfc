#!/bin/sh
# Install the last commit from its git URL into an environment of its own, outside the checkout,
# with only the declared dependencies; then build and search there. $1 is a Python that can make
# the demo images.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m cbir.ui.tour demo "$scratch/photos"
"${PYTHON:-python3}" -m venv "$scratch/env"
"$scratch/env/bin/pip" install --quiet "git+file://$PWD"

cd "$scratch"
env/bin/cbir build photos photos.cbir
env/bin/cbir search photos.cbir photos/astronaut/original.jpg --save hits.jpg | tee hits.txt
grep -q 'verified.*astronaut/view-1.jpg' hits.txt
env/bin/cbir search photos.cbir photos/coffee/view-2.jpg --method vlad --top 1 | grep -q coffee/view-2
env/bin/python -c "
import importlib.resources, cbir.ui.server
assert (importlib.resources.files('cbir.ui') / 'web/app.js').is_file()"
env/bin/cbir check photos.cbir
