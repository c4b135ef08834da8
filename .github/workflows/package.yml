# Builds the packages for every system and processor, and keeps them in the run's artifact `packages`.
# It publishes nothing.
name: Package

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Each target is built on a machine of its own kind, since the build runs the binary to train it.
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - name: Keep the line ends of the packaged files
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Check that the tag names the crate's version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - name: Install Rust, with the tool that merges the training's counts
        run: |
          rustup toolchain install stable --profile minimal --component llvm-tools --target "$TARGET" --no-self-update
          rustup default stable

      - name: Install micromamba, which fetches an old glibc
        if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Allow the user namespaces that isolation needs, so that it is trained
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - run: python packaging/package.py --target "$TARGET" --out dist

      - name: Install and run the wheel
        run: |
          python -m pip install dist/*.whl
          kitbag --version
      - name: Install and run the npm packages
        run: |
          npm install --prefix "$RUNNER_TEMP/npm" ./dist/*.tgz
          node "$RUNNER_TEMP/npm/node_modules/kitbag/kitbag.mjs" --version

      # This machine's launcher knows only one platform, so the next job writes the one for all.
      - run: rm dist/kitbag-[0-9]*.tgz
      - uses: actions/upload-artifact@v7
        with:
          name: built-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  collect:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: built-*
          merge-multiple: true
          path: dist
      - run: scripts/package --launcher --out dist
      - name: Write the checksums
        working-directory: dist
        run: sha256sum kitbag-* >SHA256SUMS
      - uses: actions/upload-artifact@v7
        with:
          name: packages
          path: dist
          if-no-files-found: error
