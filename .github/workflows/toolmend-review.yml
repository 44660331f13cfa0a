# Gates each fix commit of a pull request again, and writes the result to the job summary.
name: toolmend review

on: pull_request

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      HEAD: ${{ github.event.pull_request.head.sha }}
    steps:
      # The judge and its settings come from the base, so a change cannot review itself.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          fetch-depth: 0
          persist-credentials: false

      - name: Fetch a fork's commits
        env:
          NUMBER: ${{ github.event.pull_request.number }}
        run: git cat-file -e "$HEAD" || git fetch --no-tags origin "pull/$NUMBER/head"

      # A toolbox made by `toolmend init` has no cli/. Set its repository variable
      # TOOLMEND_GIT to the git URL that you install toolmend from.
      - name: Install toolmend
        env:
          TOOLMEND_GIT: ${{ vars.TOOLMEND_GIT }}
        run: |
          if [ -d cli ]; then
            cargo install --locked --path cli
          else
            cargo install --locked --git "${TOOLMEND_GIT:?set this repository variable}" toolmend
          fi

      - name: Install uv, for Python packs
        run: pipx install uv

      # Ubuntu 24.04 restricts user namespaces, and without them tests have no loopback.
      - name: Allow the sandbox its namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Review
        shell: bash
        run: toolmend review "$BASE..$HEAD" --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
