# `make demo` and `make test` do all their own set-up, in $(VENV).
PYTHON ?= python3
VENV ?= .venv

# The CuPy that suits the NVIDIA driver. There is none for no driver, or for one older than CUDA 12.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
# CUDA 13 cannot compile for Volta, such as a V100.
VOLTA := $(filter 7.0 7.2,$(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null))
GPU_EXTRA := $(if $(filter-out 8 9 10 11,$(DRIVER_CUDA)),$(if $(VOLTA)$(filter 12,$(DRIVER_CUDA)),cuda12,cuda13))
# The tests compile every kernel with NVRTC, which needs no GPU but exists only for Linux.
TEST_GPU_EXTRA := $(or $(GPU_EXTRA),$(if $(filter Linux,$(shell uname -s)),cuda13))

# Named after the extra, so that a new driver brings a new install.
DEMO_INSTALLED := $(VENV)/installed-demo-$(GPU_EXTRA)
TEST_INSTALLED := $(VENV)/installed-test-$(TEST_GPU_EXTRA)
INSTALL := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable
comma := ,

.PHONY: demo test lint

demo: $(DEMO_INSTALLED)
	$(VENV)/bin/python examples/slab.py

# A file's tests stay in one process, so that they share its cluster.
test: $(TEST_INSTALLED)
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile

lint: $(TEST_INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "gpuqueue needs Python 3.11 or later; name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(DEMO_INSTALLED): pyproject.toml | $(VENV)/bin/pip
	$(INSTALL) '.$(if $(GPU_EXTRA),[$(GPU_EXTRA)])'
	@touch $@

$(TEST_INSTALLED): pyproject.toml | $(VENV)/bin/pip
	$(INSTALL) '.[test,lint,examples$(addprefix $(comma),$(TEST_GPU_EXTRA))]'
	@touch $@
