PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin
STAGES := scan extract train encode index graph augment group

# Paths reach the recipes through the environment, so that any character may be in them.
override IMAGES := $(value IMAGES)
override WORKSPACE := $(value WORKSPACE)
override CLUSTER := $(value CLUSTER)
export IMAGES WORKSPACE CLUSTER
images = "$${IMAGES:-demo}"
workspace = "$${WORKSPACE:-$$(basename $(images)).cbir}"
build = $(BIN)/cbir build $(images) $(workspace) $${CLUSTER:+--cluster "$$CLUSTER"} $(ARGS)

.PHONY: help run build $(STAGES) images test lint wheel-test lowest-test bench bench-scale \
	bench-peers bench-waits bench-duplicates reproduce-words reproduce-vlad reproduce-groups \
	install clean

help:
	@echo 'make run [IMAGES=DIR]  install, build a collection and search it (default: a demo)'
	@echo 'make build IMAGES=DIR  build, or bring up to date'
	@echo 'make STAGE IMAGES=DIR  build as far as one of: $(STAGES)'
	@echo '    these also take WORKSPACE=DIR, CLUSTER=ADDRESS and ARGS="--preset upright"'
	@echo 'make test              install, and run the tests'
	@echo 'make lint              ruff on everything; mypy and the rules of imports on the source'
	@echo 'make wheel-test        build and search with the wheel, outside this folder'
	@echo 'make lowest-test       the same, with the lowest versions that pyproject.toml allows'
	@echo 'make bench [DATA=DIR]  measure accuracy and speed on the trials'
	@echo 'make bench-scale       build 10,000 and 100,000 images (needs 30 GB of disk)'
	@echo 'make bench-peers       compare with COLMAP, asmk and DINOv2'
	@echo 'make bench-waits       time each feature in the command, Python and HTTP'
	@echo 'make bench-duplicates  measure the finding of copies'
	@echo 'make reproduce-words   test the claims about BoW, phrases, expansion and augmentation'
	@echo 'make reproduce-vlad    test the claims about VLAD, and measure the compact tier'
	@echo 'make reproduce-groups  test the claims about grouping; measure pairs'
	@echo 'make install           only install, into $(VENV)'
	@echo 'make clean             remove the environment, the demo and the caches'

run: build
	@$(BIN)/python -m cbir.ui.tour search $(workspace)

build: images
	@$(build)

$(STAGES): images
	@$(build) --until $@

images: install
	@test -n "$$IMAGES" || $(BIN)/python -m cbir.ui.tour demo demo

# The tests start many processes, which should neither fight for cores nor each parse the source.
test: export OPENBLAS_NUM_THREADS = 1
test: export OMP_NUM_THREADS = 1
test: export PYTHONDONTWRITEBYTECODE =
test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# mypy and the check of imports need the folders in the shape that they are installed in.
lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/site .
	cd build/site && "$(abspath $(BIN))/mypy" --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p cbir
	cd build/site && "$(abspath $(BIN))/lint-imports" ../../pyproject.toml --no-cache

wheel-test: install
	PYTHON=$(PYTHON) sh tests/installed.sh $(BIN)/python highest

lowest-test: install
	PYTHON=$(PYTHON) sh tests/installed.sh $(BIN)/python lowest-direct

bench: install
	$(BIN)/python -m benchmarks.main "$(DATA)" $(ARGS)

bench-scale bench-peers bench-waits bench-duplicates: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.$(@:bench-%=%) "$(DATA)" $(ARGS)

reproduce-words: install
	$(BIN)/python -m benchmarks.papers.words "$(DATA)"

reproduce-vlad: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.papers.vectors "$(DATA)" $(ARGS)

reproduce-groups: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.papers.groups "$(DATA)" $(ARGS)

install: $(VENV)/.installed-demo

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"cbir needs Python 3.11 or later. Name one with PYTHON=python3.12.")'
	$(PYTHON) -m venv $(VENV)

# In the default editable mode, a clone named cbir would hide the package from a script beside it.
# pip would compile the libraries on one core.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	@echo "Installing into $(VENV). The first time, this takes a minute or two."
	@$(BIN)/pip install --quiet --no-compile --editable '.[$*]' --config-settings editable_mode=compat
	@-$(BIN)/python -m compileall -qq -j 0 $(VENV)/lib
	@touch $@

clean:
	rm -rf $(VENV) build demo demo.cbir hits.jpg *.egg-info .mypy_cache .pytest_cache .ruff_cache
