# The tiers of a plain `.ci/run`, the offline tests on their own for an early answer, and the check for other platforms.
name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: lint
      - run: .ci/run lint

  cross:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: cross
      - run: .ci/run cross

  offline:
    runs-on: ubuntu-24.04
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: test
      - run: ./bootstrap.sh .ci/run offline
      - run: .ci/run browser

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      QUORATE_OUT: ${{ github.workspace }}/quorate-out
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: test
      - run: .ci/run test
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: test-report
          path: quorate-out
