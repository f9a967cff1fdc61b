# One job on a cluster of its own, for KubeRay 1.6 or later. docs/cluster.md is the guide.
# Edit the lines marked CHANGE first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: morphlm
spec:
  # CHANGE the bucket, and the recipe or its keys.
  entrypoint: >-
    python /opt/morphlm/jobs/run.py base
    corpus=s3://BUCKET/corpus output=s3://BUCKET/runs/base max_gpus=4 max_hours=24
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # the operator makes the token, and keeps it in a Secret
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

    headGroupSpec:
      # The operator submits and follows the job through the dashboard, so that cannot be on
      # loopback. It needs the token, and this type of service is not exposed outside Kubernetes.
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          serviceAccountName: &account morphlm  # CHANGE to one that may read and write the bucket
          containers:
            - name: ray
              image: &image REGISTRY/morphlm:0.1.0  # CHANGE to your build of jobs/node/Dockerfile
              env:
                - {name: MLFLOW_TRACKING_URI, value: "http://127.0.0.1:5000"}
              resources:
                limits: {cpu: "2", memory: 8Gi}
            - name: mlflow
              image: *image
              command: [mlflow, server]
              args:
                - --host=127.0.0.1
                - --port=5000
                - --workers=1
                - --backend-store-uri=sqlite:////home/ray/mlflow.db
                - --artifacts-destination=/home/ray/mlartifacts
              env:
                - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
              readinessProbe:  # the job starts once the pod is ready, and needs MLflow then
                exec:
                  command: [curl, -fsS, "http://127.0.0.1:5000/health"]
                timeoutSeconds: 5
              resources:
                limits: {cpu: "1", memory: 2Gi}

    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: *account
            terminationGracePeriodSeconds: &grace 110
            containers:
              - name: ray
                image: *image
                # On SIGTERM, Ray announces a pre-emption and waits this long for the node to empty.
                env: &drain
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "100"}
                resources:
                  limits: {cpu: "14", memory: 52Gi}

      - groupName: gpu
        labels: {morphlm/gpu-only: "true"}  # work that needs no GPU never launches one
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: *account
            terminationGracePeriodSeconds: *grace
            # CHANGE to select your GPU nodes, spot or not, and to tolerate their taints.
            # Their NVIDIA driver must be 580 or later.
            nodeSelector: {}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: *image
                env: *drain
                resources:
                  limits: {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
