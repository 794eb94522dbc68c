# The three workers are one gang. This needs Kubeflow's MPI operator.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mpi
spec:
  slotsPerWorker: 4
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
              resources:
                limits:
                  nvidia.com/gpu: 4
