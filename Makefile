PYTHON ?= python3
VENV ?= .venv
MODELS ?= ../shared/models
BIN := $(VENV)/bin

.PHONY: demo speech siren detector aerial test test-slow fuzz lint benchmarks accuracy-benchmarks families proofs hardware export firmware watermarks offloading examples predictor
.PRECIOUS: $(VENV)/.installed-%

demo: $(VENV)/.installed-demo
	$(BIN)/python examples/digits/demo.py

speech siren detector aerial: $(VENV)/.installed-examples
	$(BIN)/python -m examples.$@

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto -rs

test-slow: $(VENV)/.installed-dev-slow
	$(BIN)/pytest -q -n auto -rs -m slow

fuzz: $(VENV)/.installed-fuzz
	$(BIN)/python tests/fuzz/run.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks accuracy-benchmarks families proofs hardware export firmware watermarks offloading examples: $(VENV)/.installed-benchmarks
	$(BIN)/python benchmarks/run.py $(MODELS) $@

predictor: $(VENV)/.installed-dev
	$(BIN)/python training/run.py

# The stem names the extra to install.
$(VENV)/.installed-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: name one, as in make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	$(BIN)/python -m compileall -q src  # or each command compiles it again, where Python is told to write no bytecode
	touch $@
