apiVersion: gpu-islands.io/v1alpha1
kind: GPUTopology
metadata:
  name: shared
spec:
  gpus:
  - index: 0
    linkSpeedMBps: 20000
    links:
    - X
    - NV2
    - NV1
    - PHB
    model: Tesla P100-SXM2-16GB
    numaNodes:
    - 0
    uuid: GPU-d556b5ac-fc3e-5e9a-86ec-2d4b172ae126
  - index: 1
    linkSpeedMBps: 20000
    links:
    - NV2
    - X
    - PHB
    - NV1
    model: Tesla P100-SXM2-16GB
    numaNodes:
    - 0
    uuid: GPU-4c7e4c3c-89ba-5764-b816-d9ae30a65a4a
  - index: 2
    linkSpeedMBps: 20000
    links:
    - NV1
    - PHB
    - X
    - NV2
    model: Tesla P100-SXM2-16GB
    numaNodes:
    - 0
    uuid: GPU-c80c8331-ae05-53d8-a05d-a1e72164539a
  - index: 3
    linkSpeedMBps: 20000
    links:
    - PHB
    - NV1
    - NV2
    - X
    model: Tesla P100-SXM2-16GB
    numaNodes:
    - 0
    uuid: GPU-96a81d38-0929-5e73-a9f7-12d5a196700a
  interconnect: nvlink
status:
  phase: Serving
  phaseSince: "2026-12-25T16:46:23Z"
  shared:
  - devices:
      nvidia.com/gpu: 2
    uuid: GPU-d556b5ac-fc3e-5e9a-86ec-2d4b172ae126
  - devices:
      nvidia.com/gpu: 2
    uuid: GPU-4c7e4c3c-89ba-5764-b816-d9ae30a65a4a
  - devices:
      nvidia.com/gpu: 2
    uuid: GPU-c80c8331-ae05-53d8-a05d-a1e72164539a
  - devices:
      nvidia.com/gpu: 2
    uuid: GPU-96a81d38-0929-5e73-a9f7-12d5a196700a
  summary:
    free: 0
    gpus: 4
    islands: none
    largestLinkedFree: 0
    model: Tesla P100-SXM2-16GB
    unhealthy: 0
