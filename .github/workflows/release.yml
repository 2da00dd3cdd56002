name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  kind:
    uses: ./.github/workflows/kind.yml

  nightly:
    uses: ./.github/workflows/nightly.yml

  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        architecture: [x86_64, aarch64]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run static ${{ matrix.architecture }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.architecture }}-linux
          path: dist

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: brew install protobuf
      - run: rustup toolchain install 1.95.0 --profile minimal
      - run: cargo +1.95.0 build --release --locked --package quorate
      - run: target/release/quorate validate scenarios/quorum
      - run: .ci/package target/release/quorate dist aarch64-macos
      - uses: actions/upload-artifact@v4
        with:
          name: dist-aarch64-macos
          path: dist

  # Each static program is run on its own architecture. A lab on a Mac needs the arm64 image.
  image:
    needs: linux
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04, file: quorate-operator.tar.gz}
          - {architecture: aarch64, runner: ubuntu-24.04-arm, file: quorate-operator-aarch64.tar.gz}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist-${{ matrix.architecture }}-linux
      - run: tar -xzf quorate-${{ matrix.architecture }}-linux.tar.gz quorate
      - name: Check that the tag is the program's version
        run: test "$(./quorate --version)" = "quorate ${GITHUB_REF_NAME#v}"
      - name: Build the reference operator's image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}-operator:$GITHUB_REF_NAME
          read -r _ built < <(./quorate images operator)
          docker tag "$built" "$image"
          docker save "$image" | gzip >${{ matrix.file }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.architecture }}-image
          path: ${{ matrix.file }}

  release:
    needs: [ci, kind, nightly, macos, image]
    permissions:
      contents: write
      packages: write
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Publish
        run: |
          docker load --input dist/quorate-operator.tar.gz
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "ghcr.io/${GITHUB_REPOSITORY,,}-operator:$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
