# Qualifies the self-contained built-in targets on each supported release of Kubernetes, and compares them in one report.
name: qualify

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
        with:
          cache: release
      - run: ./bootstrap.sh cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: program
          path: target/release/quorate

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [reference, statefulset, chart]
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: program
      - run: chmod +x quorate
      - run: >-
          ./bootstrap.sh ./quorate qualify --target ${{ matrix.target }} --kubernetes 1.32,1.33,1.34
          --shard ${{ matrix.shard }}/3 --out shard
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.target }}-${{ matrix.shard }}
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
      # Each shard is named, so that a missing report fails the job.
      - run: ./quorate merge shards/shard-{reference,statefulset,chart}-{1,2,3} --out report
      - if: ${{ always() && hashFiles('report/summary.md') != '' }}
        run: cat report/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report
