#!/bin/sh
# Install the last commit from its git URL into an environment of its own, outside the checkout,
# with only the declared dependencies; then build and search there. $1 is a Python that can make
# the demo images. $2 says which versions of the dependencies: highest, or lowest-direct.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m cbir.ui.tour demo "$scratch/photos"
"${PYTHON:-python3}" -m venv "$scratch/env"
if [ "$2" != highest ]; then
    # pip cannot choose the lowest versions, but it keeps those that it finds installed.
    "$scratch/env/bin/pip" install --quiet uv
    "$scratch/env/bin/uv" pip install --quiet --python "$scratch/env" --resolution "$2" \
        --only-binary :all: --requirement pyproject.toml --extra s3 --extra tls --extra demo
fi
"$scratch/env/bin/pip" install --quiet "git+file://$PWD"

cd "$scratch"
env/bin/python -c "
import pillow_heif, PIL.Image
pillow_heif.register_heif_opener()
for kind in 'heic', 'tif', 'png', 'jp2':
    PIL.Image.open('photos/astronaut/view-2.jpg').save(f'photos/astronaut/form.{kind}')"
env/bin/cbir build photos photos.cbir
env/bin/cbir search photos.cbir photos/astronaut/original.jpg --save hits.jpg | tee hits.txt
for name in view-1.jpg form.heic form.tif form.png form.jp2; do
    grep -q "verified.*astronaut/$name" hits.txt
done
env/bin/cbir search photos.cbir photos/coffee/view-2.jpg --method vlad --top 1 | grep -q coffee/view-2
env/bin/python -c "
import importlib.resources, cbir.ui.server
assert (importlib.resources.files('cbir.ui') / 'web/app.js').is_file()"
env/bin/cbir check photos.cbir
