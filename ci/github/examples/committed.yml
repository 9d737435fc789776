# Gates each pull request against the baseline in gpu-baselines/.
name: GPU gate
on: pull_request
permissions:
  contents: read
concurrency:
  group: gpu-gate-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gate:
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
  comment: # A job of its own, so that it also reports a failed build or a timeout.
    needs: gate
    if: always()
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    steps:
      - uses: OWNER/pytest-rocprof/ci/github/comment@main
        with:
          result: ${{ needs.gate.result }}
