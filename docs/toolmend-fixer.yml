# Repairs a team's queue. Copy it to .github/workflows/ in the toolbox, and set the secrets
# TOOLMEND_STORE and ANTHROPIC_API_KEY, and the variable TOOLMEND_GIT: the git URL that you install
# toolmend from.
name: toolmend fixer

on:
  schedule:
    - cron: "*/15 * * * *"
  workflow_dispatch:

permissions:
  contents: write

concurrency: toolmend-fixer

jobs:
  repair:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0

      # Change the key to take a newer toolmend.
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/toolmend
          key: toolmend-1

      - name: Install toolmend
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          TOOLMEND_GIT: ${{ vars.TOOLMEND_GIT }}
        run: cargo install --locked --git "${TOOLMEND_GIT:?set this repository variable}" toolmend

      - name: Install uv, for Python packs
        run: pipx install uv

      # Ubuntu 24.04 restricts user namespaces, and without them tests have no loopback.
      - name: Allow the sandbox its namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Repair
        env:
          TOOLMEND_STORE: ${{ secrets.TOOLMEND_STORE }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          git config user.name "CI runner"
          # The runner has no person, so it takes the grants that landed fixes need.
          toolmend follow --yes
          toolmend watch --until-idle
