# The cluster has morphlm's dependencies. The package itself comes from the uploaded checkout.
env_vars:
  PYTHONPATH: platform
# Ray also leaves out what .gitignore matches; these hold for a copy that lacks that file.
excludes:
  - /.git/
  - /.venv/
  - /runs/
  - /docs/
  - /tests/
