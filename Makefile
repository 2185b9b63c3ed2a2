# LiteRT has no build for Python 3.15 yet, so the one in .python-version is taken where it runs.
PYTHON ?= $(shell wanted=python$$(cat .python-version); $$wanted -V >/dev/null 2>&1 && echo $$wanted || echo python3)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet $(PINS:%=--constraint %)
TRAIN := .venv-train/bin
TRAIN_PIP := $(TRAIN)/pip install --quiet --no-compile --constraint constraints-train.txt
COVERAGE_TESTS := tests/edge/core/test_interlocks.py tests/edge/core/test_stuck_section.py \
	tests/firmware_bridge/test_command_filter.py

.PHONY: demo test test-realtime test-rest test-slow test-package lint bench grader grader-bench object-detector \
	train-env test-train test-install

demo: .venv/runtime-ready
	$(BIN)/sprayline demo

test: .venv/ready
	$(MAKE) --no-print-directory --jobs=2 --output-sync --keep-going test-realtime test-rest

test-realtime: .venv/ready
	$(BIN)/pytest -m "realtime and not slow"

test-slow: .venv/ready
	$(BIN)/pytest -m slow

# Real-time tests mostly wait, so these run beside them at low priority. The first run checks branch coverage.
test-rest: .venv/ready
	nice -n 19 $(BIN)/pytest -q $(COVERAGE_TESTS) --cov
	nice -n 19 $(BIN)/pytest -m "not realtime and not slow" $(COVERAGE_TESTS:%=--ignore %) -n 2 --dist loadfile

# For example: make test-package PACKAGE=edge/config
test-package: .venv/ready
	$(BIN)/pytest -q -m "not realtime" tests/$(PACKAGE)

lint: .venv/ready .venv/stubs/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready
	$(BIN)/sprayline bench

grader: .venv-train/ready
	$(TRAIN)/sprayline generate grader --out runs/grader.model --overwrite
	cp runs/grader.model sim/assets/grader.model

object-detector: .venv-train/ready
	$(TRAIN)/sprayline generate object-detector ../shared --out runs/objects.tflite --overwrite
	$(TRAIN)/sprayline generate object-detector ../shared --verifier --out runs/verifier.tflite --overwrite
	cp runs/objects.tflite runs/verifier.tflite models/spray/assets/

grader-bench: .venv-train/ready
	$(TRAIN)/sprayline generate grader --width 1.0 --size 224 --epochs 3 --out runs/grader-1x.model --overwrite
	$(TRAIN)/sprayline bench --grader runs/grader-1x.model

test-train: .venv-train/ready
	$(TRAIN)/pytest tests/models/train

test-install: .venv/ready
	$(BIN)/pytest tests/integration/install_check.py

# CI sets PINS=constraints.txt. Elsewhere pip takes the newest releases that suit the machine's Python.
.venv/runtime-ready: pyproject.toml $(PINS)
	$(PYTHON) -m venv .venv
	$(PIP) --no-compile --editable .
	touch $@

.venv/ready: .venv/runtime-ready
	$(PIP) --editable ".[dev]"
	touch $@

# mypy checks arrays against the stubs of numpy 2.3. With the overloads of numpy 2.6 it takes ten minutes.
.venv/stubs/ready: | .venv/ready
	$(BIN)/pip install --quiet --no-deps --no-compile --upgrade --target $(@D) numpy==2.3.5
	find $(@D) -type f ! -name "*.pyi" -delete
	touch $@

train-env: .venv-train/ready

# Training has its own environment, because its converter needs an older LiteRT. The converter also asks for a
# typing-extensions too old for any pydantic that runs on Python 3.14, so it goes in first, and that is then upgraded.
# Compiling every module of torch, JAX and the rest would take longer than the tests, which use few of them.
.venv-train/ready: pyproject.toml constraints-train.txt
	$(PYTHON) -m venv .venv-train
	$(TRAIN_PIP) litert-torch
	$(TRAIN_PIP) --no-warn-conflicts --editable ".[ground,onnx]" onnx onnxscript timm pytest hypothesis
	touch $@
