# Checks each push and pull request. See docs/design/testing.md.
name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # The stack unpacks Debian's packages. A fixed Rust keeps new lints from failing old code.
    container:
      image: rust:1.95-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Prepare
        run: |
          # The checkout belongs to the runner's user, and the container runs as root.
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          rustup target add x86_64-pc-windows-msvc i686-unknown-linux-gnu
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check with the workspace's rust-version
        run: |
          oldest=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$oldest" --profile minimal
          cargo "+$oldest" check --locked --workspace --all-targets --all-features

  semver:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # The baseline is an earlier commit.
          fetch-depth: 0
          persist-credentials: false
      - run: cargo install --locked cargo-semver-checks
      - run: .ci/semver
