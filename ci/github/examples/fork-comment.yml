# Comments on pull requests from forks and Dependabot, whose own jobs may not. It runs none of their code.
name: GPU gate comment
on:
  workflow_run:
    workflows: [GPU gate]
    types: [completed]
permissions:
  actions: read
  pull-requests: write
jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      (github.event.workflow_run.head_repository.full_name != github.repository ||
      github.event.workflow_run.actor.login == 'dependabot[bot]')
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/pytest-rocprof/ci/github/comment@main
