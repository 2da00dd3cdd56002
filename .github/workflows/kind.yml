# Every scenario that runs on Kubernetes, including the conformance suite, the planted defects and the incidents.
name: kind

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: static
      # The scenarios run on the program that a release ships.
      - run: .ci/run static x86_64
      - uses: actions/upload-artifact@v4
        with:
          name: program
          path: target/x86_64-unknown-linux-musl/release/quorate

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: program
      - run: chmod +x quorate
      - run: .ci/run kind ${{ matrix.shard }}/6
        env:
          QUORATE_PROGRAM: ./quorate
          QUORATE_OUT: shard
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shard

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: program
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: chmod +x quorate
      # Indenting the output makes it a code block in the summary.
      - run: ./quorate merge shards/* --out report 2>&1 | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: kind-report
          path: report
