# The tiers that are too slow for each pull request.
name: nightly

on:
  schedule:
    - cron: "43 1 * * *"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  tier:
    name: ${{ matrix.tier }} ${{ matrix.argument }}
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {tier: slow-containers, cache: test, minutes: 90}
          - {tier: existing, cache: test, minutes: 75}
          - {tier: diagnose, cache: test, minutes: 60}
          - {tier: slow-other, cache: test, minutes: 75}
          - {tier: slow-judge, cache: judge, minutes: 30}
          - {tier: arm64, cache: arm64, minutes: 60}
          - {tier: installed, argument: package, cache: release, minutes: 60}
          - {tier: installed, argument: git, cache: test, minutes: 60}
          - {tier: installed, argument: crate, cache: test, minutes: 60}
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git` cannot fetch from a shallow clone.
          fetch-depth: 0
      - uses: ./.github/actions/prepare
        with:
          cache: ${{ matrix.cache }}
      - run: .ci/run ${{ matrix.tier }} ${{ matrix.argument }}
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: nightly-report-${{ strategy.job-index }}
          path: target/debug/quorate-out
          if-no-files-found: ignore
