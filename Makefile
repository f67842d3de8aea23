PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: demo test lint bench clean

demo: .venv/.base
	$(BIN)/python examples/lennard_jones.py

test: .venv/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv/stock/.ready
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv build dist

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# The last stack that numba-dpex runs on by itself, to compare with.
.venv/stock/.ready: | .venv/.base
	$(PYTHON) -m venv .venv/stock
	.venv/stock/bin/pip install -q numba-dpex==0.23.0 numba==0.59.1 dpctl==0.17.0 dpnp==0.15.0 \
		'numpy==1.26.*' intel-opencl-rt==2024.2.1 dpcpp-cpp-rt==2024.2.1
	touch $@

.venv/.%: .venv/.base
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
