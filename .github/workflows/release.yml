# Builds and checks the wheels and archives of a tag. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        # A Linux build needs at least the glibc that it was built with.
        system: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install maturin && pipx install uv
      - run: scripts/package --wheel --out "$RUNNER_TEMP/made"
      - run: scripts/check-wheel "$RUNNER_TEMP"/made/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: toolmend-${{ matrix.system }}
          path: ${{ runner.temp }}/made/toolmend-*
