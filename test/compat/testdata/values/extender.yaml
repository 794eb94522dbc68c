mode: extender
uninstallHook: false
plugin: {publishOnly: true, admissionPolicy: false, config: {name: own}}
webhook: {enabled: false}
controlPlane:
  nodeSelector: {pool: control}
  tolerations: [{key: control, operator: Exists}]
  lease: system/scheduler
  kubeconfig: /scheduler.conf
