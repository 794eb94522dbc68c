moves: '{"plan":{"reason":"waiter","moves":[{"uid":"UID-OF-moved-POD","namespace":"default","pod":"moved","owner":"ReplicaSet/replicas","workload":"default/ReplicaSet/replicas","from":{"node":"from","gpus":[0]},"to":{"node":"to","gpus":[7]}}],"sets":[{"node":"from","gpus":[0,1,2,3],"for":"UID-OF-cleared-for-POD"}],"waiter":"UID-OF-cleared-for-POD","began":"2026-12-31T03:32:53.140903524Z"}}'
stopped: "2026-12-31T03:32:53Z"
waiters:
  also-whole:
    annotations:
      gpu-islands.io/queue: Place 8 in the queue. It waits for 8 GPUs. A pod with
        fewer GPUs or a higher priority would start sooner.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:53Z"
      message: '{"waitingSince":"2026-12-31T03:32:53.363378851Z"}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:53Z"
      message: '0/5 nodes are available: 1 Insufficient nvidia.com/gpu, 4 node(s)
        didn''t match Pod''s node affinity/selector. no new claims to deallocate,
        preemption: 0/5 nodes are available: 1 No preemption victims found for incoming
        pod, 4 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  cleared-for:
    annotations:
      gpu-islands.io/queue: Place 7 in the queue. It waits for 4 NVLinked GPUs. GPUs
        0-3 of from are held for it as they come free. To take GPUs without NVLink,
        set the annotation gpu-islands.io/policy=prefer.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:51Z"
      message: '{"waitingSince":"2026-12-31T03:32:51.991388791Z","drain":{"node":"from","gpus":[0,1,2,3],"equals":true,"since":"2026-12-31T03:32:53.140903524Z"}}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:51Z"
      message: '0/5 nodes are available: 1 Insufficient nvidia.com/gpu, 4 node(s)
        didn''t match Pod''s node affinity/selector. no new claims to deallocate,
        preemption: 0/5 nodes are available: 1 No preemption victims found for incoming
        pod, 4 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  linked:
    annotations:
      gpu-islands.io/policy: require
      gpu-islands.io/queue: Place 6 in the queue. It waits for 4 NVLinked GPUs. To
        take GPUs without NVLink, set the annotation gpu-islands.io/policy=prefer.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:51Z"
      message: '{"waitingSince":"2026-12-31T03:32:51.803380302Z"}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:51Z"
      message: '0/5 nodes are available: 1 gpu-islands: too few GPUs are free and
        healthy for a request of 4; wait for pods to end, or ask for fewer, 4 node(s)
        didn''t match Pod''s node affinity/selector. no new claims to deallocate,
        preemption: 0/5 nodes are available: 1 No preemption victims found for incoming
        pod, 4 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  member-0:
    annotations:
      gpu-islands.io/group-size: "2"
      gpu-islands.io/queue: Place 4 in the queue. It waits for 4 NVLinked GPUs. It
        starts when its whole gang of 2 pods can. GPUs 0-3 of gang are held for it
        as they come free. To take GPUs without NVLink, set the annotation gpu-islands.io/policy=prefer.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:50Z"
      message: '{"waitingSince":"2026-12-31T03:32:50.288833049Z","drain":{"node":"gang","gpus":[0,1,2,3],"equals":true,"since":"2026-12-31T03:32:51.61318109Z"}}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:50Z"
      message: '0/5 nodes are available: 1 gpu-islands: waiting until all pods of
        its gang can start (its annotation gpu-islands.io/queue says more; to start
        by itself, set gpu-islands.io/group-size=1), 4 node(s) didn''t match Pod''s
        node affinity/selector. no new claims to deallocate, preemption: 0/5 nodes
        are available: 5 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  member-1:
    annotations:
      gpu-islands.io/group-size: "2"
      gpu-islands.io/queue: Place 5 in the queue. It waits for 4 NVLinked GPUs. It
        starts when its whole gang of 2 pods can. GPUs 4-7 of gang are held for it
        as they come free. To take GPUs without NVLink, set the annotation gpu-islands.io/policy=prefer.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:50Z"
      message: '{"waitingSince":"2026-12-31T03:32:50.445374259Z","drain":{"node":"gang","gpus":[4,5,6,7],"equals":true,"since":"2026-12-31T03:32:51.61318109Z"}}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:50Z"
      message: '0/5 nodes are available: 1 gpu-islands: waiting until all pods of
        its gang can start (its annotation gpu-islands.io/queue says more; to start
        by itself, set gpu-islands.io/group-size=1), 4 node(s) didn''t match Pod''s
        node affinity/selector. no new claims to deallocate, preemption: 0/5 nodes
        are available: 5 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  plain:
    annotations:
      gpu-islands.io/queue: Place 3 in the queue. It waits for 4 NVLinked GPUs. GPUs
        4-7 of held are held for it as they come free. To take GPUs without NVLink,
        set the annotation gpu-islands.io/policy=prefer.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:49Z"
      message: '{"waitingSince":"2026-12-31T03:32:49.006967566Z","drain":{"node":"held","gpus":[4,5,6,7],"equals":true,"since":"2026-12-31T03:32:50.177647908Z"}}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:49Z"
      message: '0/5 nodes are available: 1 gpu-islands: waiting for 4 NVLinked GPUs
        to come free (to start without them, set the pod''s annotation gpu-islands.io/policy=prefer,
        or limit the wait with gpu-islands.io/max-wait), 4 node(s) didn''t match Pod''s
        node affinity/selector. no new claims to deallocate, preemption: 0/5 nodes
        are available: 1 No preemption victims found for incoming pod, 4 Preemption
        is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  whole:
    annotations:
      gpu-islands.io/queue: Place 2 in the queue. It waits for 8 GPUs. A pod with
        fewer GPUs or a higher priority would start sooner.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:48Z"
      message: '{"waitingSince":"2026-12-31T03:32:48.893461024Z"}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:48Z"
      message: '0/5 nodes are available: 1 Insufficient nvidia.com/gpu, 4 node(s)
        didn''t match Pod''s node affinity/selector. no new claims to deallocate,
        preemption: 0/5 nodes are available: 1 No preemption victims found for incoming
        pod, 4 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
  withdrawn:
    annotations:
      gpu-islands.io/queue: Place 1 in the queue. It waits for 8 GPUs. A pod with
        fewer GPUs or a higher priority would start sooner.
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:48Z"
      message: '{"waitingSince":"2026-12-31T03:32:48.745828115Z"}'
      status: "True"
      type: gpu-islands.io/Queued
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T03:32:48Z"
      message: '0/5 nodes are available: 1 Insufficient nvidia.com/gpu, 4 node(s)
        didn''t match Pod''s node affinity/selector. no new claims to deallocate,
        preemption: 0/5 nodes are available: 1 No preemption victims found for incoming
        pod, 4 Preemption is not helpful for scheduling.'
      observedGeneration: 1
      reason: Unschedulable
      status: "False"
      type: PodScheduled
