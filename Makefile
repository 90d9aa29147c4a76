# TensorFlow and Beam have no build for a later Python yet.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: demo test test-flink lock

# Where an NVIDIA driver answers, the demo also installs the CUDA libraries, a few gigabytes.
HAS_GPU := $(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo yes)

demo: .venv/installed$(if $(HAS_GPU),-gpu)
	$(BIN)/python -m train.demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

# Needs Java 25, and Maven to fetch Beam's Flink job server. That listens on every interface, so it
# runs in a Linux network namespace that has only loopback.
test-flink: .venv/installed-dev
	mvn --batch-mode --quiet --file tests/flink/pom.xml dependency:copy-dependencies \
		-DoutputDirectory=$(CURDIR)/build/flink
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/pytest tests/flink/on_flink.py'

# uv installs the same pinned versions as pip would, several times sooner. Without compiled
# bytecode, importing TensorFlow takes three times as long.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt

$(BIN)/uv: .python-version
	@$(PYTHON) --version | grep -qF 'Python $(VERSION).' || \
		{ echo 'Needs Python $(VERSION). Install it, or name it: make PYTHON=/path/to/python'; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	touch $@

.venv/installed: setup.py constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[serve]'
	touch $@

.venv/installed-gpu: setup.py constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[gpu,serve]'
	touch $@

.venv/installed-dev: setup.py constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[dev,gcp,litert,onnx,serve]'
	touch $@

lock: | $(BIN)/uv
	$(BIN)/uv pip compile setup.py $(addprefix --extra=,dev gcp gpu litert onnx serve) \
		--upgrade --universal --python-version $(VERSION) --no-header --no-annotate --quiet -o constraints.txt
