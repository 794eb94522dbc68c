# The three hosts of each replica are one gang. This needs KubeRay, with its feature gate RayMultiHostIndexing on.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  headGroupSpec:
    template:
      spec:
        containers:
          - name: head
            image: rayproject/ray:2.52.0
  workerGroupSpecs:
    - groupName: shards
      replicas: 1
      minReplicas: 1
      maxReplicas: 2
      numOfHosts: 3
      template:
        spec:
          containers:
            - name: worker
              image: rayproject/ray:2.52.0
              resources:
                limits:
                  nvidia.com/gpu: 4
