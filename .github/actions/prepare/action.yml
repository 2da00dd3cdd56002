name: Prepare a job
description: Prepares a runner for Quorate's own builds and tests. It is not for use in other repositories.

inputs:
  cache:
    description: The name of the build cache. Jobs that compile the same things share a name.
    required: true

runs:
  using: composite
  steps:
    - name: Allow user namespaces, which the tests of unusual hosts create
      shell: bash
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - name: Install what is missing, and find the version of Rust
      id: rust
      shell: bash
      run: echo "version=$(./bootstrap.sh rustc --version | cut -d' ' -f2)" >>"$GITHUB_OUTPUT"
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cargo/registry
          target
        key: ${{ inputs.cache }}-${{ steps.rust.outputs.version }}-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
        restore-keys: ${{ inputs.cache }}-${{ steps.rust.outputs.version }}-
