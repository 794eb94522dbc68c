apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: probe
spec:
  queueName: gpus
  podSets:
    - name: main
      count: 1
      template:
        metadata:
          annotations: {gpu-islands.io/policy: require}
        spec:
          containers:
            - name: main
              resources:
                limits: {nvidia.com/gpu: 2}
