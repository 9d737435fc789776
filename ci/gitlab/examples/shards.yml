# Splits the suite over four runners, and judges it against the committed baseline on a runner with no GPU.
# On the default branch it only records. Accept that run to make or refresh the baseline.
include:
  - local: /.gitlab/gpu-gate.yml # A copy of ../gpu-gate.yml.

.shared:
  variables:
    GPU_GATE_INSTALL: git+https://github.com/OWNER/pytest-rocprof
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
      variables:
        GPU_GATE_AGAINST: committed
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
      variables:
        GPU_GATE_AGAINST: nothing

gpu-measure:
  extends: [.gpu-gate-shard, .shared]
  parallel: 4
  image: rocm/pytorch:latest # Pin a tag: a new image can change every timing.
  tags: [rocm]
  before_script:
    - python3 -m pip install -e .

gpu-verdict:
  extends: [.gpu-gate-verdict, .shared]
  needs: [gpu-measure]
