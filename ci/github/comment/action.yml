name: pytest-rocprof comment
description: From a workflow_run job, post the gate's report on a pull request whose own job had no right to.
inputs:
  artifact-name:
    description: As given to the gate.
    default: rocprof-results
  token:
    description: Needs the actions read and pull-requests write permissions.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - name: Download the report
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ runner.temp }}/rocprof-results
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ inputs.token }}
    # The artifact is a stranger's data. It stays outside the workspace, and only the report's text is read.
    - name: Comment on the pull request
      shell: bash
      env:
        GATE_TOKEN: ${{ inputs.token }}
        GATE_ARTIFACT: ${{ inputs.artifact-name }}
        GATE_REPORT: ${{ runner.temp }}/rocprof-results/report.md
      run: python3 "$GITHUB_ACTION_PATH/../comment.py"
