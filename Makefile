# Needs Python 3.11 or later and make. Everything else is installed into .venv.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
UV := $(BIN)/uv --quiet
# PyTorch holds .venv to NVRTC 13.0. Some tests need the one that users without PyTorch get.
NEWEST_NVRTC := 13.5.79
CHECKED := src tests benchmarks

# These files mark an install. Their names change with the dependencies, which brings a new one.
NEEDS := $(firstword $(shell sed '/^\[tool\./,$$d' pyproject.toml | cat - constraints.txt | cksum))
CORE := .venv/.installed-core-$(NEEDS)
DEV := .venv/.installed-dev-$(NEEDS)

.PHONY: help demo setup test lint format docs accuracy refit benchmark corpus gpu-check gpu-wheels replica

help:
	@echo "make demo       forecast an example"
	@echo "make test       run the tests on all cores"
	@echo "make lint       ruff, mypy and import-linter"
	@echo "make format     reformat the code"
	@echo "make docs       write the commands' output into the manual"
	@echo "make accuracy   score forecasts against real measurements"
	@echo "make refit      fit the GPU files to the kept traces in TRACES"
	@echo "make benchmark  time kernelcast against its targets"
	@echo "make corpus     parse the cubins of NVIDIA's libraries; ARGS='--sample 100' for some"
	@echo "make gpu-check  test and measure on an NVIDIA card; PART= runs one part"
	@echo "make gpu-wheels download what gpu-check needs on an offline machine"
	@echo "make replica    build the other environments that the tests use; PYTHON_3_12= names one"
	@echo "Pass options to test, accuracy, refit, benchmark, corpus and gpu-check in ARGS."

demo: $(CORE)
	$(BIN)/kernelcast predict examples/sgemm.cu --kernel sgemm_tiled --gpu rtx-3090 \
	    --set N=4096 --grid N/32,N/32 --block 32,32 \
	    --arg 'f32[N,N]' --arg 'f32[N,N]' --arg 'f32[N,N]' --arg N

setup: $(DEV)

# Each core has a worker of its own, so the threads of BLAS would only spin.
test: export OMP_NUM_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: $(DEV)
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal -ra $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check $(CHECKED)
	$(BIN)/ruff format --check $(CHECKED)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(DEV)
	$(BIN)/ruff check --select I --fix $(CHECKED)
	$(BIN)/ruff format $(CHECKED)

docs: $(DEV)
	KERNELCAST_REFRESH_DOCS=1 $(BIN)/python -m pytest -q tests/docs

accuracy: $(DEV)
	$(BIN)/python benchmarks/power.py
	$(BIN)/python benchmarks/roofline.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/accuracy.py $(ARGS)

refit: $(DEV)
	$(BIN)/python benchmarks/refit.py $(TRACES) $(ARGS)

benchmark: $(DEV)
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/tuning_speed.py
	$(BIN)/python benchmarks/emulation.py
	$(BIN)/python benchmarks/model_speed.py
	$(BIN)/python benchmarks/speed.py $(ARGS)

corpus: $(DEV)
	$(BIN)/python benchmarks/corpus.py $(ARGS)

WHEELS := build/wheels
GPU_PYTHON ?= $(or $(wildcard $(BIN)/python),$(PYTHON))

gpu-check:
	$(GPU_PYTHON) benchmarks/gpu_check $(PART) $(if $(ARCHIVE),--archive '$(ARCHIVE)') $(ARGS)

# The headers are those of CUDA 13.0, to match the toolkit. All else is pinned by constraints.txt.
gpu-wheels: | $(BIN)/pip
	rm -rf $(WHEELS)
	$(DOWNLOAD) --constraint constraints.txt pyelftools tomli-w typer annotated-doc pydantic \
	    pydantic-core annotated-types typing-inspection typing-extensions \
	    lazy-loader threadpoolctl loopy islpy pymbolic pytools codepy constantdict colorama mako \
	    markupsafe platformdirs siphash24 nvidia-cuda-nvdisasm nvidia-cuda-cuobjdump
	$(BIN)/python -m pip wheel --quiet --no-deps --constraint constraints.txt -w $(WHEELS) cgen genpy
	$(DOWNLOAD) 'nvidia-cuda-crt==13.0.*' 'nvidia-cuda-cccl==13.0.*'

DOWNLOAD := $(BIN)/python -m pip download --quiet --no-deps --only-binary=:all: --dest $(WHEELS) \
    --python-version 3.12 --implementation cp \
    --platform manylinux_2_28_x86_64 --platform manylinux_2_17_x86_64 \
    --platform manylinux2014_x86_64

# A copy of the software of the machine that gpu-check is prepared for, and the newest Triton.
PYTHON_3_12 ?= python3.12
REPLICA := build/replica

replica: $(DEV) gpu-wheels
	$(UV) venv --clear --python $(PYTHON_3_12) $(REPLICA)/python
	$(UV) pip install --python $(REPLICA)/python -r tests/replica/requirements.txt
	$(UV) pip install --python $(REPLICA)/python --target $(REPLICA)/toolkit -r tests/replica/toolkit.txt
	$(UV) pip install --python $(BIN)/python --target build/triton-3.6 --no-deps 'triton==3.6.*'
	$(UV) pip install --python $(BIN)/python --target build/triton-3.9 --no-deps 'triton==3.9.*'

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "kernelcast needs Python 3.11 or later: make PYTHON=python3.11 ..."; exit 2; }
	$(PYTHON) -m venv .venv

$(CORE): | $(BIN)/pip
	$(INSTALL) .
	@rm -f .venv/.installed-*
	@touch $@

# Not cu12 as well: its runtime wheel and that of cu11 overwrite each other's headers.
$(DEV): | $(BIN)/pip
	$(INSTALL) '.[dev,nvcc,cu11,cuda,opencl,triton,tuner,cluster,learn]'
	$(UV) pip install --python $(BIN)/python --target build/nvrtc nvidia-cuda-nvrtc==$(NEWEST_NVRTC)
	@rm -f .venv/.installed-*
	@touch $@ $(CORE)
