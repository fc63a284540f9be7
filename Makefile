# `make demo` and `make test` do all their own set-up, in $(VENV).
PYTHON ?= python3
VENV ?= .venv

# The CuPy that suits the NVIDIA driver, or none where there is no driver.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
GPU_EXTRA := $(if $(DRIVER_CUDA),$(if $(filter 12,$(DRIVER_CUDA)),cuda12,cuda13))
# The tests compile every kernel with NVRTC, which needs no GPU but exists only for Linux.
TEST_GPU_EXTRA := $(or $(GPU_EXTRA),$(if $(filter Linux,$(shell uname -s)),cuda13))
comma := ,

.PHONY: demo test lint

demo: $(VENV)/demo-installed
	$(VENV)/bin/python examples/slab.py

test: $(VENV)/test-installed
	$(VENV)/bin/python -m pytest -n 2

lint: $(VENV)/test-installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-installed: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.$(if $(GPU_EXTRA),[$(GPU_EXTRA)])'
	touch $@

$(VENV)/test-installed: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.[test,lint,examples$(addprefix $(comma),$(TEST_GPU_EXTRA))]'
	touch $@
