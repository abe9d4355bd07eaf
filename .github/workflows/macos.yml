# `.ci/run` only type-checks the code for macOS. This builds and runs it there.
name: macos

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Lint
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
          cargo clippy --workspace --all-targets --locked -- -D warnings

      - name: Test each crate, with its clocks and processes
        run: cargo test --workspace --locked --lib

      # Tests that need Linux's tools say that they skipped.
      - name: Test claims and runs with real processes
        run: cargo test --workspace --locked --test e2e -- 'holders::' 'node::'
