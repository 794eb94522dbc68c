# Two pods on nodes with InfiniBand, as near to each other as there is room for. Each is told the NICs beside its GPUs.
# An Indexed Job that asks for RDMA is a group; other pods need the label gpu-islands.io/group.
# The two start together, or not at all.
# A real job also asks its RDMA device plugin for access to the NICs.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        gpu-islands.io/rdma: infiniband
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [env]
          resources:
            limits:
              nvidia.com/gpu: 4
