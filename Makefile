PYTHON ?= python3
BIN := .venv/bin
# `make run ARGS="--port 9000"` passes flags on to `nextrank serve`.
ARGS ?=
# `make demo MOVIELENS=DIR` uses a copy of ml-latest-small in place of the download.
MOVIELENS ?=
INSTALL ?= $(BIN)/pip install
# Tests often wait for a server, so it takes four processes to fill two cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 4 --dist loadfile --no-loadscope-reorder

# Without cached bytecode, every process that a test starts compiles PyTorch's sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-all lint demo

run: .venv/installed
	$(BIN)/python -m examples.showroom $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m 'not slow'

test-all: .venv/installed-dev
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh out/demo "$(MOVIELENS)"

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "nextrank needs Python 3.11 to 3.14: set PYTHON.")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing the dependencies. PyTorch is large, so the first time takes minutes."
	$(INSTALL) -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
