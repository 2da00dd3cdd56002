name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  kind:
    uses: ./.github/workflows/kind.yml

  nightly:
    uses: ./.github/workflows/nightly.yml

  release:
    needs: [ci, kind, nightly]
    permissions:
      contents: write
      packages: write
    # The oldest runner, because the program needs a C library at least as new as the one it was built with.
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    env:
      CARGO_INCREMENTAL: 0
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: ./bootstrap.sh cargo build --release --locked
      - name: Check that the tag is the program's version
        run: test "$(target/release/quorate --version)" = "quorate ${GITHUB_REF_NAME#v}"
      - run: .ci/package target/release/quorate dist
      - name: Build the reference operator's image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}-operator:$GITHUB_REF_NAME
          read -r _ built < <(target/release/quorate images operator)
          docker tag "$built" "$image"
          docker save "$image" | gzip >dist/quorate-operator.tar.gz
          echo "IMAGE=$image" >>"$GITHUB_ENV"
      - name: Publish
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
