# Each target makes the environment, installs what it needs and compiles the kernels.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1)
KERNELS := $(wildcard $(addprefix sknce/_kernels/*.,pyx pxd c h))

# Without cached bytecode, every worker process compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help build demo test lint doc dist-check test-oldest sanitize fuzz \
	check-neon clean
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1	/p' Makefile | expand -t 14

build: $(VENV)/.compiled ## Compile the kernels that changed

demo: build $(VENV)/.extra-demo ## Search k and q; on your files with TABLE=x.csv TEXT=y.txt
	@$(BIN)/python -m demo $(if $(TABLE),--table="$$TABLE") $(if $(TEXT),--text="$$TEXT")

test: build $(VENV)/.extra-test ## Run the tests and every snippet; ARGS go to pytest
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/.extra-lint ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/cython-lint sknce
	$(BIN)/mypy
	$(BIN)/lint-imports

doc: build $(VENV)/.extra-doc ## Build the manual and the gallery in doc/_build/html
	$(BIN)/python -m sphinx -W --keep-going -b html -d doc/_build/doctrees $(ARGS) \
		doc doc/_build/html

dist-check: $(VENV)/.extra-dist ## Try the wheel, the sdist and a git URL
	$(BIN)/python tools/dist_check.py

test-oldest: ## Test on the oldest declared dependencies
	PYTHON="$(PYTHON)" bash tools/test_oldest.sh $(ARGS)

sanitize: build $(VENV)/.extra-test ## Test under the address and undefined-behaviour sanitizers
	bash tools/sanitize.sh "$(abspath $(BIN))/python" -m pytest --capture=sys $(ARGS)

# The tokenizer's harness has clang's sanitizers. The other two run a second time under
# GCC's, where they cannot be guided by coverage.
fuzz: build $(VENV)/.extra-fuzz $(VENV)/.extra-test ## Fuzz the parsers under the sanitizers; needs clang
	$(BIN)/python tools/fuzz/run.py $(ARGS)
	bash tools/sanitize.sh "$(abspath $(BIN))/python" tools/fuzz/run.py vectors load $(ARGS)

check-neon: build $(VENV)/.extra-test ## Check the NEON build under qemu-user
	$(BIN)/python tools/check_neon.py

clean: ## Remove all that was built, and the environment
	rm -rf "$(VENV)" build dist sknce.egg-info sknce/_kernels/*.so \
		doc/_build doc/auto_examples doc/generated doc/sg_execution_times.rst

# The .pth file lets the environment import this checkout from any folder.
$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
		"sknce needs Python 3.11 or newer. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)
	pwd > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/sknce.pth"
	@touch $@

# `pip install -e .[extra]` would compile everything again for each extra.
$(VENV)/.extra-%: pyproject.toml $(VENV)/.created
	$(BIN)/python tools/requirements.py $* > $@.txt
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-compile -r $@.txt
	@touch $@

$(VENV)/.compiled: setup.py $(KERNELS) | $(VENV)/.extra-build
	@echo "Compiling the kernels. The first time takes a minute."
	$(BIN)/python setup.py -q build_ext --inplace -j $(JOBS) \
		$(if $(filter setup.py,$?),--force)
	@touch $@
