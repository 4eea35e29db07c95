name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The compatibility tests read the released commit.
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces, which the sandbox needs and Ubuntu restricts
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Use the runner's Chrome, since Ubuntu has Chromium only as a snap
        run: echo "CHROMIUM=$(command -v google-chrome)" >> "$GITHUB_ENV"
      - run: .ci/run

  conformance:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: harness, suite: harness, arguments: "" }
          - { name: ripdock-runtime, suite: ripdock, arguments: runtime }
          - { name: ripdock-app, suite: ripdock, arguments: app }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: ./actions/conform
        with:
          suite: ${{ matrix.suite }}
          arguments: ${{ matrix.arguments }}
          artifact-name: conformance-${{ matrix.name }}
