# Each target sets up what it needs in $(VENV). See scripts/environment.py for what gets installed.
PYTHON ?= python3
VENV ?= .venv
RANKS ?= 8
WORKERS ?= 2
SYCL_DEVICE ?= opencl:cpu
BENCH ?= --layout 1x$(RANKS)

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# Open MPI refuses more ranks than cores, and root. Variables, because MPICH would reject the flags.
export PRTE_MCA_rmaps_default_mapping_policy ?= :oversubscribe
export OMPI_MCA_rmaps_base_oversubscribe ?= 1
export OMPI_ALLOW_RUN_AS_ROOT ?= 1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM ?= 1

.PHONY: bench test test-slow test-all test-gpu test-intel gpu-report lint docs peers

bench: $(VENV)/.has-base
	mpirun -n $(RANKS) $(BIN)/python -m oceanhalo.bench $(BENCH)

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist loadfile -m "not slow" $(TESTS)

test-slow: $(VENV)/.has-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist loadfile -m slow $(TESTS)

# Both in one run, which starts the ranks and imports the tests once.
test-all: $(VENV)/.has-dev
	$(BIN)/python -m pytest -n $(WORKERS) --dist loadfile $(TESTS)

# A GPU machine whose Python already has the packages needs no network. With no MPI, only the tests of one rank run.
READY = $(PYTHON) -c "import cupy, h5py, hypothesis, matplotlib, mpmath, numba, psutil, pytest, scipy, typer, xarray" 2>/dev/null

test-gpu:
	@if $(READY); then $(PYTHON) -m pytest -m gpu $(TESTS); else $(MAKE) test WORKERS=0 TESTS="-m gpu $(TESTS)"; fi

# The GPU tests on Intel's runtime, which takes 3 GB. For a real card, pass SYCL_DEVICE=level_zero:gpu.
test-intel: $(VENV)/.has-dev $(VENV)/.has-intel
	OCEANHALO_SYCL_DEVICE=$(SYCL_DEVICE) $(BIN)/python -m pytest -n $(WORKERS) --dist loadfile -m gpu $(TESTS)

gpu-report:
	@if $(READY); then $(PYTHON) -m benchmarks.gpu_report; \
	else $(MAKE) $(VENV)/.has-dev && $(BIN)/python -m benchmarks.gpu_report; fi

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-docs
	$(BIN)/python -m scripts.manual

peers: $(VENV)/.has-peers
	$(BIN)/python -m benchmarks.peers

$(VENV)/.has-%: setup.cfg scripts/environment.py
	$(PYTHON) scripts/environment.py $(VENV) $*
	touch $@
