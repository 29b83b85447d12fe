PYTHON ?= python3
BIN := .venv/bin
STUBS ?= .

.PHONY: install run test check bench stubs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "onlinesvc needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@

run: install
	$(BIN)/onlinesvc serve --demo

test: check
	@scripts/need redis-server chromium chromedriver
	$(BIN)/pytest -q -n auto

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .venv/installed-bench
	@scripts/need redis-server
	$(BIN)/python -m benchmarks $(ONLY)

stubs:
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -Iproto --python_out=$(STUBS) \
		--grpc_python_out=$(STUBS) --mypy_out=quiet:$(STUBS) proto/onlinesvc/v1/*.proto
	rm $(STUBS)/onlinesvc/v1/stored_pb2_grpc.py
