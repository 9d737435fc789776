# Splits the suite over several runners. Make `verdict` the required check: it fails if a shard is absent.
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
      image: rocm/pytorch:latest # Pin a tag: a new image can move every time.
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
          against: nothing
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          artifact-name: rocprof-shard-${{ matrix.shard }}
  verdict:
    needs: measure
    if: always() # A required check that is skipped counts as passed.
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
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
          comment: true
      - name: Fail if a shard's own tests did
        if: needs.measure.result != 'success'
        run: exit 1
