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
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          rocprof-gate accept "$RUNNER_TEMP/rocprof-results/run.json" --baseline=gpu-baselines
          git add gpu-baselines
          if git diff --cached --quiet; then exit 0; fi
          git commit -m 'Refresh the GPU baseline'
          for _ in 1 2 3; do # The branch can move at any moment.
            if git push origin "HEAD:$GITHUB_REF"; then exit 0; fi
            git fetch origin "$GITHUB_REF"
            if [ "$(git rev-parse FETCH_HEAD)" = "$GITHUB_SHA" ]; then break; fi
            if [ "$GITHUB_RUN_ATTEMPT" != 1 ] || ! git diff --quiet "$GITHUB_SHA" FETCH_HEAD -- gpu-baselines; then
              echo "::error::This run is out of date, and could replace a newer baseline. Start a new run."
              exit 1
            fi
            git rebase --onto FETCH_HEAD HEAD~1
          done
          echo "::error::Could not push. Check that the branch's rules allow this workflow to."
          exit 1
