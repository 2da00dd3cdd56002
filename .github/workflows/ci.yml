name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      QUORATE_OUT: ${{ github.workspace }}/quorate-out
    steps:
      - uses: actions/checkout@v4
      # Two tests make namespaces of their own.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run test
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: quorate-out
