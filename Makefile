PYTHON ?= python3
PYTEST_ARGS ?= --numprocesses auto --maxprocesses 4 --dist worksteal
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
# Idle BLAS and OpenMP threads would spin on the cores that pytest's other workers need.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive $(BIN)/pytest $(PYTEST_ARGS)
# The install links to each source file, so it is made again when a folder gains or loses one.
SOURCE_FOLDERS := $(shell find src/smgp driver hal golden_models rtl sim executors -type d -not -name __pycache__)

.PHONY: demo quick test lint docs timing hard-graphs configurations interrupts drivers mutants soak u280 pytorch system-packages

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

quick: lint
	SMGP_TEST_QUICK=1 $(PYTEST)

test: lint pytorch system-packages
	$(PYTEST)

lint: $(VENV)/tools-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p smgp

docs: $(VENV)/installed
	for page in isa registers; do \
		$(BIN)/python docs/make_$$page.py > docs/$$page.md.part && mv docs/$$page.md.part docs/$$page.md || exit; \
	done
	$(BIN)/python -m smgp.hal.card.headers driver

timing: $(VENV)/tools-installed
	$(BIN)/smgp rtl synth

hard-graphs: $(VENV)/tools-installed
	SMGP_TEST_HARD_GRAPHS=1000 $(PYTEST) tests/executors/test_accuracy.py tests/executors/test_shift_invert.py -k wrong_in_silence
	SMGP_TEST_HARD_GRAPHS=100 $(PYTEST) tests/ranks/test_solves.py

configurations: $(VENV)/tools-installed system-packages
	SMGP_TEST_CONFIGURATIONS=10 $(PYTEST) --timeout 0 tests/hal/test_winners.py

interrupts: $(VENV)/tools-installed
	$(BIN)/python tests/interrupting.py 2000 --lines $(or $(SMGP_TEST_DEVICES),opencl+gpu software)

drivers: $(VENV)/tools-installed system-packages
	SMGP_TEST_EVERY_OP=1 $(BIN)/pytest tests/hal/test_other_drivers.py

mutants: $(VENV)/tools-installed system-packages
	status=0; for target in $(or $(MUTANTS),card kernels); do \
		PYTHONPATH=tests OPENBLAS_NUM_THREADS=1 $(BIN)/python -m mutants $$target $(MUTANTS_ARGS) || status=1; \
	done; exit $$status

soak: $(VENV)/tools-installed system-packages
	SMGP_TEST_SOAK=1000000 $(BIN)/pytest -s --timeout 0 tests/driver/test_soak.py

u280: $(VENV)/tools-installed system-packages
	SMGP_SIM_CARD=u280 SMGP_SIM_DRAM=hbm2 $(BIN)/smgp diff --device sim
	SMGP_SIM_CARD=u280 SMGP_SIM_STALLS=3 $(BIN)/smgp diff --device sim
	SMGP_TEST_DEVICES="sim+u280 sim+u280+stalls" $(PYTEST) tests/conformance
	SMGP_TEST_BOARD="--card u280" $(BIN)/pytest tests/rtl/board/test_project.py -k script

pytorch: $(VENV)/pytorch-installed

system-packages:
	@sh .ci/system-packages
	@sh .ci/kernels
	@sh .ci/verilator

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt $(SOURCE_FOLDERS) | $(BIN)/pip
	@echo "Installing SMGPU and its Python packages into $(VENV)"
	$(PIP) --editable . --config-settings editable_mode=strict
	@touch $@

$(VENV)/tools-installed: pyproject.toml constraints.txt | $(VENV)/installed
	@echo "Installing the test tools into $(VENV)"
	$(PIP) --editable ".[dev]" --config-settings editable_mode=strict
	@touch $@

# The tests load a small part of these, so compiling all of them would take longer than they do.
$(VENV)/pytorch-installed: constraints.txt | $(VENV)/tools-installed
	@echo "Installing PyTorch and Triton into $(VENV)"
	$(PIP) --no-compile torch triton
	@touch $@
