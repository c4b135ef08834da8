# Runs the tests on Linux, macOS and Windows. `.ci/run` has those that need more, such as a browser.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - name: Keep the line ends of the tests' files
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - uses: Swatinem/rust-cache@v2
        with:
          cache-on-failure: true

      - name: Allow the user namespaces that isolation needs
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test on Linux and macOS
        if: runner.os != 'Windows'
        run: scripts/test --locked --no-fail-fast

      - name: Install the uv that the tests use elsewhere
        if: runner.os == 'Windows'
        run: python -m pip install "$(sed -n 's/^UV = "\(.*\)"/\1/p' scripts/fetch_tools.py)"
      # PowerShell gives the tests a user's PATH, without the Unix programs of Git's bash.
      - name: Test on Windows
        if: runner.os == 'Windows'
        shell: pwsh
        run: cargo test --locked --no-fail-fast --lib --test portable
