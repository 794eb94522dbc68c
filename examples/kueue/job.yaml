# Kueue admits this when there are three linked sets of four GPUs. Nothing here is particular to gpu-islands.
apiVersion: batch/v1
kind: Job
metadata:
  name: queued
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  completions: 3
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 4
