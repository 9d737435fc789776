# Splits the suite over four runners, and judges it against the committed baseline on a runner with no GPU.
include:
  - local: /.gitlab/gpu-gate.yml # A copy of ../gpu-gate.yml.

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

gpu-measure:
  extends: .gpu-gate-shard
  parallel: 4
  image: rocm/pytorch:latest # Pin a tag: a new image can move every time.
  tags: [rocm]
  variables:
    GPU_GATE_INSTALL: &source git+https://github.com/OWNER/pytest-rocprof
  before_script:
    - python3 -m pip install -e .

gpu-verdict:
  extends: .gpu-gate-verdict
  needs: [gpu-measure]
  variables:
    GPU_GATE_INSTALL: *source
