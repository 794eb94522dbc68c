# Three pods of four NVLinked GPUs, which start together or not at all. Nothing here is particular to gpu-islands.
# The subdomain, by which the pods find each other, shows that they are one job and not a sweep.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 4
