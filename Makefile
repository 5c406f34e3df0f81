# Each target makes the virtual environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
COLAB_KERNEL := ipykernel==6.17.1 ipython==7.34.0 backcall decorator pickleshare

.PHONY: lab test lint bench gpu webgpu cuda

lab: .venv/.installed  ## Open the first notebook in JupyterLab.
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab --ServerApp.root_dir=notebooks \
		--LabApp.default_url=/lab/tree/01-first-pipeline.ipynb \
		$(if $(filter 0,$(shell id -u)),--allow-root) $(ARGS)

# The tests start hundreds of processes. Where Python may not write bytecode, each would compile anew.
test: .venv/.installed-for-tests  ## Run the tests. ARGS go to pytest; see docs/testing.md.
	$(BIN)/python -m compileall -q backend explorer tests/support
	TEST_MACHINE=$(MACHINE) TEST_SHUFFLE=$(SHUFFLE) \
		$(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup $(ARGS)

lint: .venv/.installed-for-tests  ## Check style, types and the order of the layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .venv/.installed-for-tests  ## Time loopc beside Halide and NumPy. ARGS go to the script.
	$(BIN)/python benchmarks/side_by_side.py $(ARGS)

gpu: $(if $(shell command -v nvidia-smi),cuda) webgpu  ## Test and time this machine's GPU.

webgpu: .venv/.installed-for-tests
	$(BIN)/pytest tests/webgpu
	$(BIN)/python benchmarks/webgpu.py $(ARGS)

cuda: .venv/.installed-for-tests
	$(BIN)/python -m pip install nvidia-cublas-cu12
	$(BIN)/python benchmarks/gpu.py --find-card
	$(BIN)/pytest -m gpu tests/gpu
	$(BIN)/python benchmarks/gpu.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"looplab needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[test]"
	$(BIN)/python -m pip install --no-deps --upgrade --target .venv/colab $(COLAB_KERNEL)
	touch .venv/.installed $@
