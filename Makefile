# Python 3.14 has builds of every extra, so it is preferred. The search runs outside this
# directory, where a version manager does not insist on .python-version.
PYTHON ?= $(shell cd / && for name in python3.14 python3.15 python3; do \
	$$name -c 'import sys; print(sys.executable)' 2>/dev/null && break; done)
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin

.PHONY: demo test lint benchmarks train clean

demo: $(VENV)/.base
	$(BIN)/crestline demo

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2 check src/crestline/visualization/report/web

benchmarks: $(VENV)/.benchmarks
	$(BIN)/python -m benchmarks

train: $(VENV)/.base
	$(BIN)/python -m training $(DATA)

clean:
	rm -rf $(VENV) build dist

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# A stamp is named after the extra that it installs.
$(VENV)/.test $(VENV)/.lint $(VENV)/.benchmarks: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
