# Splits the suite over several runners, and gates it against the baseline in gpu-baselines/.
# Make `verdict` the required check: it fails if a shard is absent.
name: GPU gate
on: pull_request
permissions:
  contents: read
concurrency:
  group: gpu-gate-${{ github.ref }}
  cancel-in-progress: true
jobs:
  measure:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: [self-hosted, rocm]
    timeout-minutes: 60
    container:
      image: rocm/pytorch:latest # Pin a tag: a new image can change every timing.
      options: --device /dev/kfd --device /dev/dri --group-add video --ipc=host --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Trust the checkout, which another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Build
        run: python3 -m pip install -e .
      - uses: OWNER/pytest-rocprof/ci/github@main
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          artifact-name: rocprof-shard-${{ matrix.shard }}
  verdict:
    needs: measure
    if: always() # A required check that is skipped counts as passed.
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v8
        with:
          pattern: rocprof-shard-*
          path: rocprof-shards
      - uses: OWNER/pytest-rocprof/ci/github@main
        with:
          runs: rocprof-shards
      - name: Fail if any shard failed
        if: needs.measure.result != 'success'
        run: exit 1
  comment: # A job of its own, so that it also reports a failed build or a timeout.
    needs: verdict
    if: always()
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    steps:
      - uses: OWNER/pytest-rocprof/ci/github/comment@main
        with:
          result: ${{ needs.verdict.result }}
