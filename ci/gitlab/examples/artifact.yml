# Records a run on the default branch, and gates merge requests against the last one.
include:
  - local: /.gitlab/gpu-gate.yml # A copy of ../gpu-gate.yml.

.rocm:
  image: rocm/pytorch:latest # Pin a tag: a new image can change every timing.
  tags: [rocm]
  variables:
    GPU_GATE_INSTALL: git+https://github.com/OWNER/pytest-rocprof
  before_script:
    - python3 -m pip install -e .

gpu-gate:
  extends: [.gpu-gate, .rocm]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GPU_GATE_AGAINST: artifact

gpu-record:
  extends: [.gpu-gate, .rocm]
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GPU_GATE_AGAINST: nothing
