PYTHON ?= python
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

.PHONY: demo test test-slow lint docs notebooks clean

demo: .venv/demo-installed
	$(BIN)/bayesieve demo

test: .venv/dev-installed
	$(PYTEST) --dist loadfile --no-loadscope-reorder

test-slow: .venv/dev-installed
	$(PYTEST) -m slow

# mypy can't follow the editable install's folder mapping, so it checks a regular one.
lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install -q --no-deps --no-compile --target build/installed .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p bayesieve

docs: .venv/dev-installed
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

# At a reduced size, and without rewriting them.
notebooks: .venv/dev-installed
	BAYESIEVE_QUICK=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/jupyter-execute notebooks/*.ipynb

clean:
	rm -rf .venv build site *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/demo-installed
