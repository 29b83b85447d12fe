PYTHON ?= python3
BIN := .venv/bin
STUBS ?= .
export PATH := $(PATH):/usr/sbin

.PHONY: install run test check bench stubs constraints

install: .venv/installed
	@$(BIN)/onlinesvc compile

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "onlinesvc needs Python 3.11 or later: make PYTHON=...")'
	@PYTHON=$(PYTHON) scripts/need venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@

run: install
	$(BIN)/onlinesvc serve --demo

test: check install
	$(BIN)/python -m tests.mlservers
	@scripts/need curl node redis-server haproxy openssl openmp ps chromium chromedriver
	$(BIN)/pytest -q -n auto
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q -n auto -m "not long" tests/core

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv/installed-dev .venv/installed-bench
	@scripts/need redis-server openmp ps chromium chromedriver
	$(BIN)/python -m benchmarks $(ONLY)

stubs:
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -Iproto --python_out=$(STUBS) \
		--grpc_python_out=$(STUBS) --mypy_out=quiet:$(STUBS) proto/onlinesvc/v1/*.proto
	rm $(STUBS)/onlinesvc/v1/stored_pb2_grpc.py
	@# The light client runs on older releases of protobuf, which scripts/check-install tries.
	perl -0pi -e 's/^from .* import runtime_version .*\n//m; s/^_runtime_version\.[^)]*\)\n//m' \
		$(STUBS)/onlinesvc/v1/service_pb2.py

constraints: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate --output-file constraints.txt pyproject.toml
