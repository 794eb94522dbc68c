defaultPolicy: require
defaultMaxWait: 1h
imagePullPolicy: Always
imagePullSecrets: [{name: pull}]
plugin:
  image: {repository: example.com/plugin, tag: one}
  runtimeClassName: own
  migStrategy: mixed
  failOnInitError: false
  deviceListStrategy: [envvar, cdi-cri]
  deviceIDStrategy: index
  passDeviceSpecs: true
  gdsEnabled: true
  mofedEnabled: true
  gdrcopyEnabled: true
  nvidiaDriverRoot: /driver
  nvidiaDevRoot: /devices
  env: [{name: OWN, value: set}]
  config: {default: plain, map: {plain: "version: v1"}}
  recoveryTime: 7m
  privileged: true
  topologyManager: {policy: restricted, scope: pod}
  reportNUMA: false
  topologyFile: pcie
  podResourcesDir: /pod-resources
  nodeSelector: {pool: gpus}
  tolerations: [{key: gpus, operator: Exists}]
  priorityClassName: plugin
  resources: {limits: {memory: 1Gi}}
extender:
  image: {repository: example.com/extender, tag: two}
  lossWeight: 40
  evictFor: auto
  fabricLevels: [example.com/leaf, example.com/spine]
  port: 8001
  resources: {limits: {memory: 2Gi}}
scheduler:
  image: {repository: example.com/scheduler, tag: three}
  replicas: 3
  profile: {percentageOfNodesToScore: 50}
  nodeSelector: {pool: system}
  tolerations: [{key: system, operator: Exists}]
  priorityClassName: scheduler
  resources: {limits: {memory: 3Gi}}
webhook:
  namespaceSelector: {matchLabels: {team: research}}
  objectSelector: {matchLabels: {routed: "yes"}}
  port: 8002
monitoring: {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
