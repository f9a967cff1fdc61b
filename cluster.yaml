# An autoscaling GPU cluster on AWS. docs/cluster.md is the guide. Run `ray up` from this folder.
# Edit the lines marked CHANGE first.
cluster_name: morphlm
auth_mode: token  # `ray up` copies ~/.ray/auth_token to the nodes, and creates it if need be
max_workers: 8  # keep it at the sum of the types' limits, which is what morphlm plans for
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1  # CHANGE to your bucket's region
  cache_stopped_nodes: false  # a stopped node's disk is still billed

auth:
  ssh_user: ubuntu

head_node_type: head

# morphlm reads what the cluster can launch from `resources`: change them with the instance type.
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the job's driver and MLflow, and no stage's work
    node_config:
      InstanceType: m6i.xlarge
      # CHANGE to your region's Deep Learning Base GPU AMI (Ubuntu 24.04); the guide looks it up.
      # Its NVIDIA driver must be 580 or later.
      ImageId: &image ami-CHANGE
      IamInstanceProfile: {Name: morphlm-head}  # the guide creates both profiles
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, DeleteOnTermination: true}

  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config: &worker
      InstanceType: m6i.4xlarge
      ImageId: *image
      IamInstanceProfile: {Name: morphlm-worker}
      BlockDeviceMappings: *disk

  gpu_spot:
    min_workers: 0
    max_workers: 4
    priority: 1  # before on-demand, if both are allowed
    resources: &gpu_resources {CPU: 8, GPU: 1}
    labels: &gpu_labels {morphlm/gpu-only: "true"}  # work that needs no GPU never launches one
    node_config:
      <<: *worker
      InstanceType: &gpu_instance g6e.2xlarge  # an L40S with 48 GB
      InstanceMarketOptions: {MarketType: spot}

  gpu_on_demand:
    min_workers: 0
    max_workers: 0  # to do without spot, exchange this limit and gpu_spot's
    resources: *gpu_resources
    labels: *gpu_labels
    node_config:
      <<: *worker
      InstanceType: *gpu_instance

file_mounts:
  ~/setup/pyproject.toml: pyproject.toml
  ~/setup/constraints.txt: constraints.txt
  ~/setup/node: jobs/node

# Only the dependencies: morphlm itself arrives with each job. constraints.txt pins Ray and torch,
# whose build for Linux includes CUDA. Ray wants one Python on all nodes, down to the patch release.
# The image's login shell lists its own CUDA and cuDNN in LD_LIBRARY_PATH, where they would be found
# before torch's. So each command that loads torch, or starts Ray, unsets it.
setup_commands:
  - test -x ~/.local/bin/uv || curl -fsSL https://astral.sh/uv/0.9.5/install.sh | sh
  - test -d ~/venv || ~/.local/bin/uv venv --python 3.11.13 ~/venv
  - >-
    cd ~/setup && ~/.local/bin/uv pip install --python ~/venv/bin/python --compile-bytecode
    --requirement pyproject.toml --extra s3 --constraint constraints.txt
  - >-
    unset LD_LIBRARY_PATH;
    ~/venv/bin/python -c 'import torch; assert torch.version.cuda, "this torch has no CUDA"'
  - grep -qxF '. ~/venv/bin/activate' ~/.bashrc || echo '. ~/venv/bin/activate' >> ~/.bashrc

head_setup_commands: []  # in place of Ray's default, which installs an unpinned boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    bash ~/setup/node/service.sh mlflow
    env MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    mlflow server --host 127.0.0.1 --port 5000 --workers 1
    --backend-store-uri sqlite:///$HOME/mlflow.db --artifacts-destination $HOME/mlartifacts
  - curl -fsS --retry 60 --retry-delay 2 --retry-connrefused http://127.0.0.1:5000/health
  # Jobs inherit this environment. Only the driver, which runs on the head, talks to MLflow.
  - >-
    ulimit -n 65536; unset LD_LIBRARY_PATH;
    MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; unset LD_LIBRARY_PATH;
    RAY_USAGE_STATS_ENABLED=0 ray start --address=$RAY_HEAD_IP:6379
  # All types share these commands. An on-demand node never gets a notice.
  - bash ~/setup/node/service.sh spot bash ~/setup/node/drain_on_notice.sh $RAY_HEAD_IP:6379
