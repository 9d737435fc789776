# Gates each merge request against the baseline in gpu-baselines/.
include:
  - local: /.gitlab/gpu-gate.yml # A copy of ../gpu-gate.yml.

gpu-gate:
  extends: .gpu-gate
  image: rocm/pytorch:latest # Pin a tag: a new image can change every timing.
  tags: [rocm]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GPU_GATE_INSTALL: git+https://github.com/OWNER/pytest-rocprof
    GPU_GATE_AGAINST: committed # With merge-base, no baseline is stored.
  before_script:
    - python3 -m pip install -e .
