# Each target installs what it needs into .venv first.
PYTHON ?= python3
VENV ?= .venv
FUZZ_MINUTES ?= 20

BIN := $(VENV)/bin
HAS_COMPILER := $(shell for cc in "$$CC" cc gcc clang; do $$cc --version >/dev/null 2>&1 && echo yes && break; done)
COMPILER := $(if $(HAS_COMPILER),,$(VENV)/extra-compiler)

# Tests start from an empty kernel cache, and leave the user's own alone.
PYTEST = cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && export LAZYTENSOR_CACHE_DIR="$$cache" && $(BIN)/python -m pytest

.PHONY: help demo test test-all fuzz bench bench-models lint
.NOTPARALLEL:

help:
	@echo "make demo      train a small network on compiled kernels"
	@echo "make test      run the quick tests"
	@echo "make test-all  run the slow tests too"
	@echo "make fuzz      compare random programs with NumPy, for FUZZ_MINUTES (20)"
	@echo "make bench     time lazytensor beside its peers; ARGS=--help lists the parts"
	@echo "make bench-models  time pretrained models beside PyTorch and ONNX Runtime"
	@echo "make lint      check style, types and layers"

demo: $(VENV)/extra-demo $(COMPILER)
	$(BIN)/python examples/digits.py $(ARGS)

test: $(VENV)/extra-test $(COMPILER)
	$(PYTEST) -n 2 -m "not slow" $(ARGS)

test-all: test $(VENV)/extra-test-all
	$(PYTEST) -n 2 -m slow $(ARGS)

fuzz: $(VENV)/extra-test $(COMPILER)
	export FUZZ_MINUTES=$(FUZZ_MINUTES) && $(PYTEST) tests/fuzz $(ARGS)

bench: $(VENV)/extra-bench $(COMPILER)
	$(BIN)/python -m benchmarks $(ARGS)

bench-models: $(VENV)/extra-bench $(COMPILER)
	$(BIN)/python -m benchmarks.models $(ARGS)

lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/extra-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
