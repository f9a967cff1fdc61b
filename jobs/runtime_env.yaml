# The cluster has morphlm's dependencies. The package itself comes from the uploaded checkout,
# as do small inputs that lie there. code_only.yaml is the same, but uploads only the code.
env_vars:
  PYTHONPATH: platform
  RAY_JOB_STOP_WAIT_TIME_S: "120"  # for `ray job stop` to let training save a checkpoint
# Ray also leaves out what .gitignore matches; these hold for a copy that lacks that file.
excludes:
  - /.git/
  - /.venv/
  - /runs/
  - /docs/
  - /tests/
