name: Wheels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # One Linux machine builds the wheels of all four platforms, as it does for a release.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: scripts/wheels
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: wheels
          path: dist
      - name: Fit with a light install
        run: |
          python -m pip install --no-index --no-deps --find-links dist dualsvm
          python -m pip install dualsvm
          python tests/few_fits.py
      - name: Test the solver and the commands
        run: |
          python -m pip install "dualsvm[tables]" pytest pytest-xdist hypothesis clarabel openpyxl
          python -m pytest --quiet --numprocesses auto \
            tests/solver tests/cli tests/tables tests/shipping/test_{native_library,platforms}.py

  # Users without a wheel build on their own machines.
  install-from-source:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install .
      - run: python tests/few_fits.py
