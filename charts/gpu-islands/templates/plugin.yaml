{{- $component := list . "plugin" }}
{{- $plugin := .Values.plugin }}
{{- $topologyDir := ternary (dir $plugin.topologyFile) "" (isAbs $plugin.topologyFile) }}
{{- $operator := .Values.gpuOperator.enabled }}
{{- $gpuCluster := include "gpu-islands.gpuCluster" . }}
{{- $clusterPolicy := and $operator (not $gpuCluster) }}
{{- $publishOnly := eq (include "gpu-islands.publishOnly" .) "true" }}
{{- $neverServes := or $gpuCluster (include "gpu-islands.observes" .) }}
{{- $nri := and $clusterPolicy .Values.gpuOperator.nri }}
{{- $env := include "gpu-islands.pluginEnv" . | fromYaml }}
{{- $configMap := ternary "gpu-islands-plugin" $plugin.config.name (not (empty $plugin.config.map)) }}
{{- if and $plugin.config.name $plugin.config.map }}{{ fail "plugin.config: set name or map, not both" }}{{ end }}
{{- /* What a ConfigMap of the admin's own asks for cannot be known here, so it gets all that it could. */}}
{{- $configs := values $plugin.config.map | join "\n" }}
{{- $mig := or (ne (toString ($env.MIG_STRATEGY | default "none")) "none") (and (not $env.MIG_STRATEGY) (or $plugin.config.name (regexMatch "(?i)migStrategy\\W+(single|mixed)" $configs))) }}
{{- $cdi := or $plugin.config.name (contains "cdi-" (print $env.DEVICE_LIST_STRATEGY $configs)) }}
{{- $driver := or $clusterPolicy $cdi $env.NVIDIA_DRIVER_ROOT $env.IMEX_CHANNEL_IDS (contains "imex" $configs) }}
{{- $nodeSelector := $plugin.nodeSelector | default dict }}
{{- /* Under a GPUCluster the plugin serves nothing, and finds the driver under the host's root. No node has the clients' label. */}}
{{- if $gpuCluster }}
{{- $cdi = false }}
{{- $driver = false }}
{{- $nodeSelector = omit $nodeSelector "nvidia.com/gpu.deploy.client" }}
{{- end }}
{{- with $plugin.config.map }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-islands-plugin
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-islands-plugin
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpu-islands.labels" $component | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gpu-islands.selector" $component | nindent 6 }}
  updateStrategy:
    # No surge: two plugins must never serve one node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    metadata:
      labels: {{- include "gpu-islands.labels" $component | nindent 8 }}
      {{- $annotations := deepCopy ($plugin.podAnnotations | default dict) }}
      {{- if $nri }}{{ $_ := set $annotations "nvidia.cdi.k8s.io/container.plugin" "management.nvidia.com/gpu=all" }}{{ end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gpu-islands-plugin
      {{- $enabled := ternary (dict) (dict "gpu-islands.io/enabled" "true") $publishOnly }}
      nodeSelector: {{- merge $enabled $nodeSelector | toYaml | nindent 8 }}
      {{- if or $publishOnly $operator }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: {{- include "gpu-islands.pluginNodes" . | trim | nindent 14 }}
      {{- end }}
      tolerations: {{- toYaml $plugin.tolerations | nindent 8 }}
      {{- if not (include "gpu-islands.observes" .) }}{{/* or it could preempt a pod on a full node */}}
      priorityClassName: {{ $plugin.priorityClassName | quote }}
      {{- end }}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      {{- with include "gpu-islands.runtimeClass" . }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsUser: 0 # the kubelet's directories belong to root
      {{- if $clusterPolicy }}
      # The runtime adds the driver only when it creates a container, so the plugin's must not be created too soon.
      initContainers:
        - name: await-operator
          {{- include "gpu-islands.image" (list . $plugin.image) | nindent 10 }}
          args: [--operator-validations=/run/nvidia/validations, --wait-only]
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $plugin.resources | nindent 12 }}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: validations, mountPath: /run/nvidia/validations, readOnly: true, mountPropagation: HostToContainer}
      {{- end }}
      containers:
        - name: plugin
          {{- include "gpu-islands.image" (list . $plugin.image) | nindent 10 }}
          args:
            - --node-name=$(NODE_NAME)
            - --pod-uid=$(POD_UID)
            {{- if not $neverServes }}
            - --cgroup-dir=/host-cgroup
            {{- end }}
            - {{ print "--report-numa=" $plugin.reportNUMA | quote }}
            - {{ print "--topology-manager-policy=" $plugin.topologyManager.policy | quote }}
            - {{ print "--topology-manager-scope=" $plugin.topologyManager.scope | quote }}
            - {{ print "--recovery-time=" $plugin.recoveryTime | quote }}
            - {{ print "--default-policy=" .Values.defaultPolicy | quote }}
            {{- if $neverServes }}
            - --publish-only=true
            {{- else if $publishOnly }}
            - --publish-only=until-enabled
            {{- end }}
            {{- if and (include "gpu-islands.dra" .) (include "gpu-islands.ownScheduler" .) }}
            - --stay-published
            {{- end }}
            {{- if $operator }}
            - --operator-validations=/run/nvidia/validations
            - --host-root=/host
            {{- end }}
            {{- if $gpuCluster }}
            - --operator-gpu-cluster
            {{- end }}
            {{- if $configMap }}
            - --config-dir=/config
            - {{ print "--default-config=" $plugin.config.default | quote }}
            {{- end }}
            {{- if $topologyDir }}
            - {{ print "--topology-file=/topology/" (base $plugin.topologyFile) | quote }}
            {{- else if $plugin.topologyFile }}
            - {{ print "--topology-file=" $plugin.topologyFile | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            {{- if $mig }}{{ $env = merge $env (dict "NVIDIA_MIG_MONITOR_DEVICES" "all") }}{{ end }}
            {{- range $name, $value := $env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- range $plugin.env }}{{ if .valueFrom }}
            - {{ toJson . }}
            {{- end }}{{ end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $plugin.resources | nindent 12 }}
          {{- include "gpu-islands.probes" 9410 | nindent 10 }}
          {{- /* The Operator's driver container makes its device nodes where the runtime does not grant them. */}}
          {{- if or $plugin.privileged $operator (include "gpu-islands.openShift" .) }}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          {{- else if $mig }}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
          {{- else }}
          {{- include "gpu-islands.hardened" . | nindent 10 }}
          {{- end }}
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            # The directory and not the socket, which a restarting kubelet replaces.
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            {{- if not $neverServes }}
            - {name: cgroups, mountPath: /host-cgroup, readOnly: true}
            {{- end }}
            {{- if $topologyDir }}
            - {name: topology, mountPath: /topology, readOnly: true}
            {{- end }}
            {{- if $configMap }}
            - {name: config, mountPath: /config, readOnly: true}
            {{- end }}
            {{- if $cdi }}
            - {name: cdi, mountPath: /var/run/cdi}
            {{- end }}
            {{- if $driver }}
            - {name: driver-root, mountPath: /driver-root, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $operator }}
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: validations, mountPath: /run/nvidia/validations, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ quote $plugin.podResourcesDir }}, type: Directory}
        {{- if not $neverServes }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- end }}
        {{- if $topologyDir }}
        - name: topology
          hostPath: {path: {{ quote $topologyDir }}, type: Directory}
        {{- end }}
        {{- with $configMap }}
        - name: config
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- if $cdi }}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        {{- end }}
        {{- if $clusterPolicy }}
        - name: driver-root
          hostPath: {path: {{ quote .Values.gpuOperator.driverInstallDir }}, type: DirectoryOrCreate}
        {{- else if $driver }}
        - name: driver-root
          hostPath: {path: {{ $env.NVIDIA_DRIVER_ROOT | default "/" | quote }}, type: Directory}
        {{- end }}
        {{- if $operator }}
        - name: host
          hostPath: {path: /, type: Directory}
        - name: validations
          hostPath: {path: /run/nvidia/validations, type: DirectoryOrCreate}
        {{- end }}
