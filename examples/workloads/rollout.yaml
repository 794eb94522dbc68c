# A rolling update that stays NVLinked on a full cluster: an old pod ends first, and the new one gets its GPUs.
# With the default strategy the update ends too, but its first new pod may have to fall back to split GPUs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollout
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: rollout}
  template:
    metadata:
      labels: {app: rollout}
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 4
