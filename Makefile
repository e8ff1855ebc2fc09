# Needs Python 3.11+ and Rust. Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench fuzz dist build

demo: build
	$(BIN)/python -m hardcase

test: build .venv/group-test
	cargo test --locked --package hardcase --package hardcase-manual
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

# Mutates the model files of the tests for SECONDS, and keeps any that fails in fuzz/artifacts.
SECONDS ?= 300
fuzz:
	mkdir -p fuzz/corpus
	cp rust/hardcase/tests/fixtures/*.hardcase fuzz/corpus
	cargo fuzz run --sanitizer none --debug-assertions model_file fuzz/corpus -- \
		-max_total_time=$(SECONDS) -timeout=5 -rss_limit_mb=1024 -malloc_limit_mb=256

dist: .venv/ready
	$(BIN)/maturin build --release --sdist --out dist
	cargo package --locked --package hardcase

build: .venv/ready
	VIRTUAL_ENV=$(abspath .venv) $(BIN)/maturin develop --release --locked --quiet

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1" "maturin>=1.9.4,<2"
	touch $@

.venv/group-%: pyproject.toml .venv/ready
	$(BIN)/pip install --quiet --group $*
	touch $@
