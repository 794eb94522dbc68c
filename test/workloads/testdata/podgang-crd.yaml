# A stand-in for Grove's CRD, with its names and no schema.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgangs.scheduler.grove.io
spec:
  group: scheduler.grove.io
  scope: Namespaced
  names: {kind: PodGang, plural: podgangs}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
