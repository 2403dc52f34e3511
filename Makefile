PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo quick test lint gpu

install: $(VENV)/installed

demo: install
	$(BIN)/lct-mm demo

# About a minute: the lint, the models, and one path through each of the main commands.
quick: install
	$(BIN)/ruff check .
	$(BIN)/pytest -n 2 -q tests/models tests/checkpoints tests/configuration tests/test_configs.py \
		tests/cli/test_train.py tests/cli/test_predict.py -k 'not (compiles or own_script or one_library)'

test: install
	$(BIN)/pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The first line fails without a GPU, where the tests would only skip.
gpu: install
	$(BIN)/lct-mm benchmark lct_base --device cuda --precision fp16 --modes plain deploy graphs
	$(BIN)/pytest -n 2 tests/test_gpu.py tests/models tests/cli tests/inference tests/deploy
	$(BIN)/lct-mm benchmark lct_base mobilevit_s --precision fp16 --batch-size 128 \
		--modes plain deploy compiled --profile
	$(BIN)/lct-mm benchmark lct_base --train --batch-size 128 --rounds 10 --modes plain eager graphs
	$(BIN)/lct-mm benchmark ssdlite_lct_base_coco --train --batch-size 32 --rounds 10 \
		--modes plain eager graphs --profile
	$(BIN)/python benchmarks/training_on_files.py

$(VENV)/installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e '.[dev]'
	@# Slim images lack the libGL that OpenCV's desktop build needs.
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@
