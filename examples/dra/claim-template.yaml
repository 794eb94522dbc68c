# A pod that claims four GPUs of NVIDIA's DRA driver. Nothing here is particular to gpu-islands.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: four-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 4
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  resourceClaims:
    - name: gpus
      resourceClaimTemplateName: four-gpus
  containers:
    - name: main
      image: busybox:1.37
      command: [sh, -c, 'trap exit TERM; ls /dev; sleep 3600 & wait']
      resources:
        claims:
          - name: gpus
