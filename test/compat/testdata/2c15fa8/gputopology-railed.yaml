apiVersion: gpu-islands.io/v1alpha1
kind: GPUTopology
metadata:
  name: railed
spec:
  gpus:
  - index: 0
    links:
    - X
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    numaNodes:
    - 0
    uuid: GPU-6acbdcb2-f2b2-5ee5-a63f-b9301e3aa9cf
  - index: 1
    links:
    - NV18
    - X
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    numaNodes:
    - 0
    uuid: GPU-4393c380-dbe9-5971-8166-f679c95d0efe
  - index: 2
    links:
    - NV18
    - NV18
    - X
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    numaNodes:
    - 0
    uuid: GPU-4a67a719-f160-59d6-b2df-436fe26532b6
  - index: 3
    links:
    - NV18
    - NV18
    - NV18
    - X
    - NV18
    - NV18
    - NV18
    - NV18
    numaNodes:
    - 0
    uuid: GPU-f7d9d16d-761b-506f-ab5b-894094d12231
  - index: 4
    links:
    - NV18
    - NV18
    - NV18
    - NV18
    - X
    - NV18
    - NV18
    - NV18
    numaNodes:
    - 1
    uuid: GPU-deb1f10d-e06d-5947-b595-541fdee82f28
  - index: 5
    links:
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - X
    - NV18
    - NV18
    numaNodes:
    - 1
    uuid: GPU-3581bc8b-ba03-5343-95bd-b627586a2380
  - index: 6
    links:
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - X
    - NV18
    numaNodes:
    - 1
    uuid: GPU-04154934-4efd-5c36-a021-6bd02d88e12e
  - index: 7
    links:
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - NV18
    - X
    numaNodes:
    - 1
    uuid: GPU-27b49825-5b40-51f6-8001-759d801bfba1
  interconnect: nvswitch
  nics:
  - down: true
    fabric: infiniband
    name: mlx5_11
    paths:
    - PIX
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    port: 1
  - fabric: infiniband
    name: mlx5_10
    paths:
    - NODE
    - PIX
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    port: 1
    rateMbps: 400000
  - fabric: infiniband
    name: mlx5_9
    paths:
    - NODE
    - NODE
    - PIX
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    port: 1
    rateMbps: 400000
  - fabric: infiniband
    name: mlx5_8
    paths:
    - NODE
    - NODE
    - NODE
    - PIX
    - NODE
    - NODE
    - NODE
    - NODE
    port: 1
    rateMbps: 400000
  - fabric: infiniband
    name: mlx5_7
    paths:
    - NODE
    - NODE
    - NODE
    - NODE
    - PIX
    - NODE
    - NODE
    - NODE
    port: 1
    rateMbps: 400000
  - fabric: infiniband
    name: mlx5_6
    paths:
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - PIX
    - NODE
    - NODE
    port: 1
    rateMbps: 400000
  - fabric: infiniband
    name: mlx5_5
    paths:
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - PIX
    - NODE
    port: 1
    rateMbps: 400000
  - fabric: infiniband
    name: mlx5_4
    paths:
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - NODE
    - PIX
    port: 1
    rateMbps: 400000
status:
  holders:
  - gpus:
    - GPU-6acbdcb2-f2b2-5ee5-a63f-b9301e3aa9cf
    - GPU-4393c380-dbe9-5971-8166-f679c95d0efe
    - GPU-4a67a719-f160-59d6-b2df-436fe26532b6
    - GPU-f7d9d16d-761b-506f-ab5b-894094d12231
    name: routed
    namespace: default
    uid: UID-OF-routed
  phase: Serving
  phaseSince: "2026-12-25T16:46:23Z"
  summary:
    free: 4
    gpus: 8
    islands: '[0-7]'
    largestLinkedFree: 4
    unhealthy: 0
