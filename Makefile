# A target that needs the virtual environment makes it. ARGS goes to pytest, a benchmark or a fuzzer.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TYPED := build/typed

.PHONY: demo test bench bench-opencl fuzz fuzz-readers rtl installs lint clean

demo: $(INSTALLED)
	@mkdir -p build
	$(BIN)/cgra-compile apps/demo/gemm.ll --arch arch/1024pe.yaml --function kernel \
		-o build/gemm.cgra --run --plot build/gemm.png

test: $(INSTALLED)
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m apps.bench $(ARGS)

bench-opencl: $(INSTALLED)
	$(BIN)/python -m apps.bench_opencl $(ARGS)

fuzz: $(INSTALLED)
	$(BIN)/python -m apps.fuzz $(ARGS)

fuzz-readers: $(INSTALLED)
	$(BIN)/python -m apps.fuzz_readers $(ARGS)

installs:
	$(PYTHON) .ci/installs.py

rtl: $(INSTALLED)
	$(BIN)/python -m apps.check_rtl $(ARGS)

# mypy cannot follow setuptools' package-dir, so it reads links laid out as the package installs.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf $(TYPED) && mkdir -p $(TYPED)/cgra
	@ln -s $(addprefix ../../../,$(wildcard cgra/*) arch mapper sim) $(TYPED)/cgra
	@ln -s ../../apps $(TYPED)
	cd $(TYPED) && "$(abspath $(BIN))/mypy" --config-file ../../pyproject.toml --cache-dir ../mypy \
		-p cgra -p apps

clean:
	rm -rf build

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "cgra needs Python 3.11 or later: make PYTHON=python3.11" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@echo "Installing cgra and its dependencies, about 1 GB the first time."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
