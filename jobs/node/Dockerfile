# The image of every pod in jobs/rayjob.yaml. From the checkout:
#   docker build --platform linux/amd64 -f jobs/node/Dockerfile -t IMAGE .
# Not the slim variant: KubeRay's probes use wget, and torch.compile needs a C compiler.
FROM python:3.11.13-bookworm

WORKDIR /opt/morphlm
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY platform platform
# constraints.txt pins Ray and torch, whose build for Linux includes CUDA.
RUN pip install --no-cache-dir --constraint constraints.txt '.[s3,gcs]' \
    && python -c 'import torch; assert torch.version.cuda, "this torch has no CUDA"'
COPY jobs jobs

# The path is where GKE mounts the GPU's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="" \
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
