# The workers' three Jobs are one gang. They are made once the coordinator is ready.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
spec:
  replicatedJobs:
    - name: coordinator
      template:
        spec:
          template:
            spec:
              containers:
                - name: main
                  image: busybox:1.37
                  command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
    - name: workers
      replicas: 3
      dependsOn:
        - {name: coordinator, status: Ready}
      template:
        spec:
          completions: 1
          parallelism: 1
          template:
            spec:
              containers:
                - name: main
                  image: busybox:1.37
                  command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
                  resources:
                    limits:
                      nvidia.com/gpu: 4
