PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark gpu-check

# torch is held to one version here only, so that users stay free to choose theirs.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: .venv/installed
	rm -rf runs/make-demo
	$(BIN)/rllib-parse train paper-tuned --height 5 --steps 100000 --out runs/make-demo

# Each core has a test process already, so more threads would only fight over them.
test: .venv/installed
	OMP_NUM_THREADS=1 tools/isolated $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed
	tools/isolated $(BIN)/python -m benchmarks $(ROWS)

gpu-check: .venv/installed
	tools/isolated $(BIN)/python -m benchmarks.gpu_check $(FLAGS)
