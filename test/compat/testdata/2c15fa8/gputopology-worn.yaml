apiVersion: gpu-islands.io/v1alpha1
kind: GPUTopology
metadata:
  name: worn
spec:
  gpus:
  - index: 0
    links:
    - X
    - NV2
    - NV2
    - NV2
    - PHB
    - PHB
    - PHB
    - PHB
    numaNodes:
    - 0
    uuid: GPU-d575441c-3a29-5998-96e4-6fa5ab05579e
  - index: 1
    links:
    - NV2
    - X
    - NV2
    - NV2
    - PHB
    - PHB
    - PHB
    - PHB
    numaNodes:
    - 0
    uuid: GPU-d07fe740-4722-52f6-9f64-f8421f3c2256
  - index: 2
    links:
    - NV2
    - NV2
    - X
    - NV2
    - PHB
    - PHB
    - PHB
    - PHB
    numaNodes:
    - 0
    uuid: GPU-981a3eee-49fc-5f19-b424-395fbffe0a4a
  - index: 3
    links:
    - NV2
    - NV2
    - NV2
    - X
    - PHB
    - PHB
    - PHB
    - PHB
    numaNodes:
    - 0
    uuid: GPU-1ee982dc-3855-5981-ad9a-309a22abd4c6
  - index: 4
    links:
    - PHB
    - PHB
    - PHB
    - PHB
    - X
    - NV1
    - NV2
    - NV2
    numaNodes:
    - 0
    uuid: GPU-02d80d0c-fc6c-5cf8-b285-b5d617346a6f
  - index: 5
    links:
    - PHB
    - PHB
    - PHB
    - PHB
    - NV1
    - X
    - NV2
    - NV2
    numaNodes:
    - 0
    uuid: GPU-6f7170b8-c914-5135-9b94-cbe03520b026
  - index: 6
    links:
    - PHB
    - PHB
    - PHB
    - PHB
    - NV2
    - NV2
    - X
    - NV2
    numaNodes:
    - 0
    uuid: GPU-fcfd24d7-5344-5c7d-9915-19b61e929a30
  - index: 7
    links:
    - PHB
    - PHB
    - PHB
    - PHB
    - NV2
    - NV2
    - NV2
    - X
    numaNodes:
    - 0
    uuid: GPU-f2365e75-e6bb-59d0-9d56-7480b24d3069
  interconnect: nvlink
status:
  degradedLinks:
  - gpus:
    - 4
    - 5
    now: NV1
    was: NV2
  holders:
  - gpus:
    - GPU-fcfd24d7-5344-5c7d-9915-19b61e929a30
    - GPU-f2365e75-e6bb-59d0-9d56-7480b24d3069
    name: init
    namespace: default
    uid: UID-OF-init
  - gpus:
    - GPU-981a3eee-49fc-5f19-b424-395fbffe0a4a
    - GPU-1ee982dc-3855-5981-ad9a-309a22abd4c6
    name: pair
    namespace: default
    uid: UID-OF-pair
  phase: Serving
  phaseSince: "2026-12-25T16:46:22Z"
  summary:
    free: 2
    gpus: 8
    islands: '[0-3] [4-7]'
    largestLinkedFree: 2
    unhealthy: 2
  unhealthy:
  - cause: XID
    reason: 'XID 79: the GPU has fallen off the bus'
    since: "2026-12-25T16:46:23Z"
    uuid: GPU-d575441c-3a29-5998-96e4-6fa5ab05579e
  - cause: Cordoned
    reason: the node's annotation gpu-islands.io/cordon names it
    since: "2026-12-25T16:46:23Z"
    uuid: GPU-d07fe740-4722-52f6-9f64-f8421f3c2256
