# A job's runtime environment that uploads only the code, whatever else lies in the checkout.
# Give corpus and other inputs as URIs or shared paths, and keep your own recipes in jobs/.
env_vars:
  PYTHONPATH: platform
  RAY_JOB_STOP_WAIT_TIME_S: "120"  # for `ray job stop` to let training save a checkpoint
excludes:
  - /*
  - "!/."  # Ray matches the checkout itself too, under this name
  - "!/platform"
  - /platform/*
  - "!/platform/morphlm"
  - "!/jobs"
  - /jobs/*
  - "!/jobs/*.py"
  - "!/jobs/*.yaml"
  - __pycache__
