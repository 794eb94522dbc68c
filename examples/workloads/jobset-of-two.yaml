# This JobSet asks for no order, so the pods of both replicated jobs are one gang.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: learn
spec:
  replicatedJobs:
    - name: actors
      replicas: 2
      template:
        spec:
          template:
            spec:
              containers:
                - name: main
                  image: busybox:1.37
                  command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
                  resources:
                    limits:
                      nvidia.com/gpu: 4
    - name: learner
      template:
        spec:
          template:
            spec:
              containers:
                - name: main
                  image: busybox:1.37
                  command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
                  resources:
                    limits:
                      nvidia.com/gpu: 4
