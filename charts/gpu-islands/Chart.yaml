apiVersion: v2
name: gpu-islands
description: Lands multi-GPU pods on fully NVLinked GPUs, with a device plugin and a kube-scheduler extender.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/gpu-islands/gpu-islands
