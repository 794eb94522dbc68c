# Measures an all-reduce on four NVLinked GPUs, and again with NVLink unused. To read the result:
#   kubectl logs job/measure | kubectl islands doctor -f -
# Any image will do that has nccl-tests, and a CUDA version that the node's driver supports.
apiVersion: batch/v1
kind: Job
metadata:
  name: measure
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        gpu-islands.io/policy: require
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.27.6-1-7c12c62
          command:
            - sh
            - -c
            - |
              PATH=$PATH:/opt/nccl-tests/build
              # doctor takes a run's settings from the command line above it.
              run() { echo "+ $*"; env "$@" 2>&1; }
              run nvidia-smi topo -m
              run nvidia-smi nvlink -s
              gpus=`nvidia-smi -L | grep -c ^GPU`
              run all_reduce_perf -b 256M -e 1G -f 2 -g "$gpus" &&
                run NCCL_P2P_DISABLE=1 NCCL_NVLS_ENABLE=0 all_reduce_perf -b 256M -e 1G -f 2 -g "$gpus"
          resources:
            limits:
              nvidia.com/gpu: 4
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # Without NVLink, NCCL passes the data through shared memory.
        - name: shm
          emptyDir: {medium: Memory}
