name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  crate:
    name: crate, on the oldest Rust
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.89 --profile minimal
      - run: cargo +1.89 package --locked --package hardcase

  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
      - name: Run the demo with the required dependencies alone
        run: |
          python -m pip install --upgrade pip dist/*.whl
          python -m hardcase
      - name: Test the installed wheel
        run: |
          python -m pip install --group test
          # The peers in that group can hold scikit-learn back from the release that users get.
          python -m pip install --upgrade scikit-learn
          python -m pytest --numprocesses auto --quiet tests
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  sdist:
    name: source archive, on the oldest dependencies
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --upgrade pip build uv
      - run: python -m build --sdist
      - run: uv pip compile pyproject.toml --all-extras --no-deps --resolution lowest-direct --output-file oldest.txt
      - run: python -m pip install --constraint oldest.txt dist/*.tar.gz --group test "pandas<3"
      - run: python -m hardcase
      - run: python -m pytest --numprocesses auto --quiet tests
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
