# The master and both workers are one gang. This needs Kubeflow's training operator, version 1.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: torch
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
              resources:
                limits:
                  nvidia.com/gpu: 4
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
              resources:
                limits:
                  nvidia.com/gpu: 4
