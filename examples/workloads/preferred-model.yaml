# Runs on an H100 if one can link its GPUs. NVIDIA's GPU Feature Discovery sets the label.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: preferred-model
spec:
  replicas: 1
  selector:
    matchLabels: {app: preferred-model}
  template:
    metadata:
      labels: {app: preferred-model}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-H100-80GB-HBM3]}
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 2
