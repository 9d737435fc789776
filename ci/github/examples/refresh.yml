# Records main and commits the baseline, when someone asks. Only the job with no GPU may write.
name: Refresh the GPU baseline
on: workflow_dispatch
permissions:
  contents: read
concurrency: gpu-baseline
jobs:
  record:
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
  commit:
    needs: record
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install
        run: python3 -m pip install git+https://github.com/OWNER/pytest-rocprof
      - uses: actions/download-artifact@v8
        with:
          name: rocprof-results
          path: ${{ runner.temp }}/rocprof-results
      - name: Commit the baseline
        run: |
          rocprof-gate accept "$RUNNER_TEMP/rocprof-results/run.json" --baseline=gpu-baselines
          git add gpu-baselines
          if ! git diff --cached --quiet; then
            git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
              commit -m 'Refresh the GPU baseline'
            git pull --rebase
            git push
          fi
