# Replicas on different hosts where that costs no links. A pod with a wish like this is not packed.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: soft-spread
spec:
  replicas: 4
  selector:
    matchLabels: {app: soft-spread}
  template:
    metadata:
      labels: {app: soft-spread}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: soft-spread}
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'trap exit TERM; env; sleep 3600 & wait']
          resources:
            limits:
              nvidia.com/gpu: 2
