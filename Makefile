# A target that needs the virtual environment makes it. ARGS goes to pytest, a benchmark or a fuzzer.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=

BIN := $(VENV)/bin
PRODUCT := $(VENV)/.product
INSTALLED := $(VENV)/.installed
TYPED := build/typed

.PHONY: demo install test bench bench-opencl fuzz fuzz-readers rtl installs wheels lint clean
.PHONY: kernels libraries spot-checks

demo: $(PRODUCT)
	@mkdir -p build
	$(BIN)/cgra-compile apps/demo/gemm.ll --arch arch/1024pe.yaml --function kernel \
		-o build/gemm.cgra --run --plot build/gemm.png

install: $(PRODUCT)

test: $(INSTALLED) $(if $(ARGS),,kernels)
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

# One run builds the C library and the native code side by side, before the tests wait for them.
kernels: $(INSTALLED)
	@mkdir -p build
	$(BIN)/cgra-compile apps/demo/gemm.ll --arch 64pe --function kernel --effort 0.1 \
		-o build/kernels.cgra --run

# Work for the cores that `kernels` leaves idle. Whatever needs a library first would build it.
libraries: $(INSTALLED)
	nice $(BIN)/python -c 'from cgra.codegen.host.libraries import *; c_library(); cxx_library()'

# The tests have taken the first 30 damaged files of each reader.
spot-checks: kernels
	$(BIN)/python -m apps.check_rtl quick
	$(BIN)/python -m apps.fuzz_readers --seed 30 --count 50
	$(BIN)/python .ci/installs.py quick

bench: $(INSTALLED)
	$(BIN)/python -m apps.bench $(ARGS)

bench-opencl: $(INSTALLED)
	$(BIN)/python -m apps.bench_opencl $(ARGS)

fuzz: $(INSTALLED)
	$(BIN)/python -m apps.fuzz $(ARGS)

fuzz-readers: $(INSTALLED)
	$(BIN)/python -m apps.fuzz_readers $(ARGS)

installs: $(INSTALLED)
	$(BIN)/python .ci/installs.py $(ARGS)

wheels: $(INSTALLED)
	$(BIN)/python .ci/wheels.py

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

# The demo needs none of the tools that the tests do.
$(PRODUCT): pyproject.toml
	$(call install,.)

$(INSTALLED): pyproject.toml
	$(call install,.[dev])
	@touch $(PRODUCT)

define install
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || \
		{ echo "cgra needs Python 3.11 to 3.14: make PYTHON=python3.11" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@echo "Installing cgra and its dependencies, which take 1.3 GB or more."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '$(1)'
	@touch $@
endef
