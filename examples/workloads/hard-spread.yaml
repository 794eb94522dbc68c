# One replica on each host. Where only a host without NVLink is left, its replica runs there, with a Warning.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hard-spread
spec:
  replicas: 3
  selector:
    matchLabels: {app: hard-spread}
  template:
    metadata:
      labels: {app: hard-spread}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: hard-spread}
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 2
