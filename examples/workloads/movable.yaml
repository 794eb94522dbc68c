# A small service that may be moved to make room for a larger pod. The budget lets one replica go at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: embedder
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: embedder}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 4
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
      annotations:
        gpu-islands.io/movable: "true"
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 1
