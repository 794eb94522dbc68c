# Two nodes and the launcher are one gang. This needs Kubeflow Trainer 2, with its runtime for DeepSpeed.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: tune
spec:
  runtimeRef:
    name: deepspeed-distributed
  trainer:
    numNodes: 3
    command: [mpirun, hostname]
    resourcesPerNode:
      limits:
        nvidia.com/gpu: 4
