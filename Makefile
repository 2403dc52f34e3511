PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint

install: $(VENV)/installed

demo: install
	$(BIN)/lct-mm demo

test: install
	$(BIN)/pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e '.[dev]'
	@# Slim images lack the libGL that OpenCV's desktop build needs.
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@
