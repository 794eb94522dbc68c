# Lets pods that ask for nvidia.com/gpu get whole GPUs from NVIDIA's DRA driver. The GPU Operator's own class does not.
# Before Kubernetes 1.36, the control plane and the kubelets need the feature gate DRAExtendedResource.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: nvidia-gpu-resource
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
    - cel:
        expression: device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "gpu"
