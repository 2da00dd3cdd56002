name: Quorate
description: Judges an etcd operator, chart or StatefulSet by Quorate's conformance suite. It needs a Linux runner with Docker.

inputs:
  target:
    description: The target file, or a built-in target's name.
    required: true
  arguments:
    description: Further arguments of `quorate qualify`, one to a line, such as `--profile=core`.
    default: ""
  version:
    description: The release of Quorate, such as `v0.1.0`. The default is the release that this action belongs to.
    default: ""
  out:
    description: The folder of the report.
    default: quorate-out
  artifact:
    description: The name under which the report is uploaded. Each job of a matrix needs its own.
    default: quorate-report

outputs:
  decision:
    description: "`go`, `partial`, `no-go` or `undecided`. `partial` means that the selected requirements passed, but did not include all of `core`, or needed `--allow-partial`."
    value: ${{ steps.qualify.outputs.decision }}

runs:
  using: composite
  steps:
    - name: Install Quorate
      shell: bash
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        VERSION: ${{ inputs.version }}
      run: |
        "$GITHUB_ACTION_PATH/install.sh" "$RELEASES" "$RUNNER_TEMP/quorate" "$VERSION"
        echo "$RUNNER_TEMP/quorate" >>"$GITHUB_PATH"
    - name: Install the tools that build Quorate's images
      shell: bash
      run: |
        sudo apt-get update -qq || true
        sudo apt-get install -y -qq --no-install-recommends mmdebstrap
    - name: Qualify
      id: qualify
      shell: bash
      env:
        TARGET: ${{ inputs.target }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        mapfile -t arguments < <(grep . <<<"$ARGUMENTS")
        status=0
        quorate qualify --target="$TARGET" --out="$OUT" "${arguments[@]}" || status=$?
        if [[ -f $OUT/summary.md ]]; then cat "$OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
        # Status 2 means that nothing ran, so any report in the folder is from an earlier run.
        if [[ $status != 2 && -f $OUT/report.json ]]; then
          decision=$(sed -n 's/^  "decision": "\([a-z-]*\)",$/\1/p' "$OUT/report.json")
          echo "decision=$decision" >>"$GITHUB_OUTPUT"
          if [[ $decision == partial ]]; then
            echo "::notice title=Quorate::The selected requirements passed. That is not a go, which needs all of core, tested in full."
          fi
        fi
        exit "$status"
    # A policy that requires actions to be pinned by commit covers this one too.
    - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
      if: always()
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
