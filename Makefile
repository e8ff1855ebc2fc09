# Needs Python 3.11+ and Rust. Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench build

demo: build
	$(BIN)/python -m hardcase

test: build .venv/group-test
	cargo test --locked --package hardcase
	$(BIN)/pytest --numprocesses auto --quiet

lint: build .venv/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cargo fmt --all --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --locked --workspace --all-targets -- -D warnings

docs: build .venv/group-docs
	$(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --package hardcase

# Saves the run in .benchmarks, and compares it with the one before. K selects, as in `make bench K=neighbors`.
bench: build .venv/group-bench
	$(BIN)/pytest benches -k "$(K)" --benchmark-autosave --benchmark-max-time=2 --benchmark-columns=min,median,rounds \
		$(if $(wildcard .benchmarks/*/*.json),--benchmark-compare)

build: .venv/ready
	VIRTUAL_ENV=$(abspath .venv) $(BIN)/maturin develop --release --locked --quiet

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1" "maturin>=1.9.4,<2"
	touch $@

.venv/group-%: pyproject.toml .venv/ready
	$(BIN)/pip install --quiet --group $*
	touch $@
