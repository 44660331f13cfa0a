name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The sandbox's tests need namespaces, which Ubuntu restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The end-to-end tests read /proc. So this builds a pack, and calls it in the sandbox.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo test --locked -p toolmend-core -p toolmend-sandbox
      - run: cargo install --locked --debug --path cli
      - run: toolmend init "$RUNNER_TEMP/box" --packs shell
      - run: toolmend build --root "$RUNNER_TEMP/box"
      - run: toolmend doctor --root "$RUNNER_TEMP/box"
      - run: >-
          toolmend call --root "$RUNNER_TEMP/box" read_only_bash
          '{"command": "git log -1 && python3 -V && cat <(echo piped)"}' | grep 'exit status 0'
