# The first of these that runs and is new enough: a version manager may offer names that do not run.
FITS := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(FITS)' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
WORKERS := -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo lab test test-slow test-intel-gpu demo-intel-gpu test-pocl report lint bench notebooks clean

demo: .venv/.base
	$(BIN)/python examples/lennard_jones.py

lab: .venv/.lab
	$(BIN)/jupyter lab $(JUPYTER_FLAGS) notebooks

# The tests start many Pythons, and each would compile the package again where bytecode is not written.
test: .venv/.test
	$(BIN)/python -m compileall -q jitsycl
	$(BIN)/pytest -q $(WORKERS) -m 'not slow'

test-slow: .venv/.test
	$(BIN)/pytest -q $(WORKERS) -m slow

test-intel-gpu: .venv/.test
	$(BIN)/python -m tests.intel_gpu $(or $(GPU),dg2) --backend $(or $(BACKEND),level_zero) $(WORKERS)

# The notebooks and the demo check their own results.
demo-intel-gpu: .venv/.test
	set -e; for gpu in $(or $(GPU),dg2 pvc bmg); do \
		$(BIN)/python -m tests.intel_gpu $$gpu --python examples/lennard_jones.py; \
		$(BIN)/python -m tests.intel_gpu $$gpu tests/test_notebooks.py $(WORKERS); \
	done

test-pocl: .venv/.test
	$(BIN)/python -m tests.pocl $(WORKERS)

report: .venv/.test
	$(BIN)/python -m tests.report

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv/.test .venv/stock/.ready
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks instructions

notebooks: .venv/.test
	$(BIN)/python -m tests.support.notebooks

clean:
	rm -rf .venv build dist

.venv/.base: pyproject.toml $(wildcard build_support/*.p*) jitsycl/drivers/sycl/environment.py
	$(or $(PYTHON),$(error jitsycl needs Python 3.11 to 3.14: name one with make PYTHON=...)) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# The last stack that numba-dpex runs on by itself, to compare with.
.venv/stock/.ready: | .venv/.base
	python3.11 -m venv .venv/stock
	.venv/stock/bin/pip install -q numba-dpex==0.23.0 numba==0.59.1 dpctl==0.17.0 dpnp==0.15.0 \
		'numpy==1.26.*' intel-opencl-rt==2024.2.1 dpcpp-cpp-rt==2024.2.1
	touch $@

.venv/.%: .venv/.base
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
