name: pytest-rocprof comment
description: >-
  Post the gate's report on the pull request, or say that there is none. Use it in a job that always runs after the
  gate's job, or in a workflow_run job for pull requests from forks.
inputs:
  result:
    description: How the gate's job ended, as in needs.JOB.result. A job that did not pass never gets a green comment.
    default: ${{ github.event.workflow_run.conclusion }}
  artifact-name:
    description: The same as the gate's.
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
        path: ${{ runner.temp }}/${{ inputs.artifact-name }}
        run-id: ${{ github.event.workflow_run.id || github.run_id }}
        github-token: ${{ inputs.token }}
    # A fork may have written the artifact, so it stays outside the workspace, and only the report's text is read.
    - name: Comment on the pull request
      shell: bash
      env:
        GATE_TOKEN: ${{ inputs.token }}
        GATE_ARTIFACT: ${{ inputs.artifact-name }}
        GATE_RESULT: ${{ inputs.result }}
        GATE_REPORT: ${{ runner.temp }}/${{ inputs.artifact-name }}/report.md
      run: python3 "$GITHUB_ACTION_PATH/../comment.py"
