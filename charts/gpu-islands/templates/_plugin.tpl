{{/* Empty unless the GPU Operator runs NVIDIA's DRA driver through a GPUCluster. It then installs no container toolkit.
The CRD exists in either of its modes, so only the object tells. */}}
{{- define "gpu-islands.gpuCluster" -}}
{{- $operator := .Values.gpuOperator }}
{{- if and $operator.enabled (kindIs "invalid" $operator.gpuCluster) }}
{{- $found := and (.Capabilities.APIVersions.Has "nvidia.com/v1alpha1/GPUCluster") (lookup "nvidia.com/v1alpha1" "GPUCluster" "" "").items }}
{{- /* Many templates ask, and one look at the cluster has to do for all. */}}
{{- $_ := set $operator "gpuCluster" (not (empty $found)) }}
{{- end }}
{{- if and $operator.enabled $operator.gpuCluster }}true{{ end }}
{{- end }}

{{/* Empty unless the GPU Operator is in its other mode, with a ClusterPolicy. */}}
{{- define "gpu-islands.clusterPolicy" -}}
{{- if and .Values.gpuOperator.enabled (not (include "gpu-islands.gpuCluster" .)) }}true{{ end }}
{{- end }}

{{/* The plugin's variables as a map: plugin.env, over the named values, over the GPU Operator's defaults. */}}
{{- define "gpu-islands.pluginEnv" -}}
{{- $env := dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "compute,utility" }}
{{- $cdi := .Values.gpuOperator.cdi }}
{{- $clusterPolicy := include "gpu-islands.clusterPolicy" . }}
{{- if include "gpu-islands.gpuCluster" . }}
{{- /* The plugin loads the driver's library itself, so a host's own NVIDIA runtime has nothing to add. */}}
{{- $env = dict "NVIDIA_VISIBLE_DEVICES" "void" }}
{{- else if $clusterPolicy }}
{{- $env = merge $env (dict "DEVICE_LIST_STRATEGY" (ternary "cdi-annotations,cdi-cri" "envvar" $cdi) "MIG_STRATEGY" "single" "PASS_DEVICE_SPECS" "true"
  "NVIDIA_CDI_HOOK_PATH" (print .Values.gpuOperator.toolkitInstallDir "/toolkit/nvidia-cdi-hook" | clean)) }}
{{- end }}
{{- range $key, $name := dict "migStrategy" "MIG_STRATEGY" "failOnInitError" "FAIL_ON_INIT_ERROR" "deviceListStrategy" "DEVICE_LIST_STRATEGY"
  "deviceIDStrategy" "DEVICE_ID_STRATEGY" "passDeviceSpecs" "PASS_DEVICE_SPECS" "gdsEnabled" "GDS_ENABLED" "mofedEnabled" "MOFED_ENABLED"
  "gdrcopyEnabled" "GDRCOPY_ENABLED" "nvidiaDriverRoot" "NVIDIA_DRIVER_ROOT" "nvidiaDevRoot" "NVIDIA_DEV_ROOT" }}
{{- $value := index $.Values.plugin $key }}
{{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $env $name (toString $value) }}{{ end }}
{{- end }}
{{- range .Values.plugin.env }}
{{- if .valueFrom }}{{ $_ := unset $env .name }}{{ else }}{{ $_ := set $env .name (ternary "" (toString .value) (kindIs "invalid" .value)) }}{{ end }}
{{- end }}
{{- /* A runtime that does not heed the strategy leaves the say to the image, and a CUDA image takes every GPU. */}}
{{- if $clusterPolicy }}
{{- $strategy := $env.DEVICE_LIST_STRATEGY | default "" }}
{{- if and .Values.gpuOperator.nri (not $cdi) }}{{ fail "gpuOperator.nri needs gpuOperator.cdi=true" }}{{ end }}
{{- if and $strategy .Values.gpuOperator.nri (not (contains "cdi-" $strategy)) }}
{{- fail "with gpuOperator.nri, only CDI gives containers their GPUs: leave plugin.deviceListStrategy unset" }}
{{- end }}
{{- if and $strategy (not $cdi) (not (regexMatch "envvar|volume-mounts" $strategy)) }}
{{- fail "with gpuOperator.cdi=false, the runtime ignores CDI: leave plugin.deviceListStrategy unset" }}
{{- end }}
{{- end }}
{{- toYaml $env }}
{{- end }}

{{- define "gpu-islands.publishOnly" -}}
{{- if or .Values.plugin.publishOnly (include "gpu-islands.observes" .) (include "gpu-islands.gpuCluster" .) }}true{{ end }}
{{- end }}

{{- define "gpu-islands.runtimeClass" -}}
{{- $operator := .Values.gpuOperator }}
{{- $clusterPolicy := eq (include "gpu-islands.clusterPolicy" .) "true" }}
{{- if and $clusterPolicy $operator.nri .Values.plugin.runtimeClassName }}
{{- fail "with gpuOperator.nri, the Operator makes no runtime class: leave plugin.runtimeClassName unset" }}
{{- end }}
{{- .Values.plugin.runtimeClassName | default (ternary $operator.runtimeClass "" (and $clusterPolicy (not $operator.nri))) }}
{{- end }}

{{/* The nodes on which the plugin runs. One term has to match, and all expressions within it. */}}
{{- define "gpu-islands.pluginNodes" -}}
{{- $labels := list "gpu-islands.io/enabled" }}
{{- if include "gpu-islands.publishOnly" . }}
{{- $labels = concat $labels (list "nvidia.com/gpu.present" "feature.node.kubernetes.io/pci-10de.present") }}
{{- end }}
{{- $gpuCluster := include "gpu-islands.gpuCluster" . }}
{{- range $labels }}
{{- $gpus := dict "key" . "operator" "In" "values" (list "true") | toJson }}
{{- if $gpuCluster }}
{{- /* For a driver upgrade, the Operator first pauses its validator. It pauses its DRA driver before it unloads the modules. */}}
- matchExpressions:
    - {{ $gpus }}
    - {key: nvidia.com/gpu.deploy.dra-driver, operator: In, values: ["true"]}
    - {key: nvidia.com/gpu.deploy.dra-validator, operator: NotIn, values: [paused-for-driver-upgrade]}
{{- else if $.Values.gpuOperator.enabled }}
- matchExpressions:
    - {{ $gpus }}
    - {key: nvidia.com/gpu.deploy.client, operator: In, values: ["true"]}
{{- /* Before 26.7 the Operator has no label for clients, but pauses its own pods at the same times. */}}
- matchExpressions:
    - {{ $gpus }}
    - {key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}
    - {key: nvidia.com/gpu.deploy.operator-validator, operator: NotIn, values: [paused-for-driver-upgrade]}
    - {key: nvidia.com/gpu.deploy.gpu-feature-discovery, operator: NotIn, values: [paused-for-mig-change]}
    {{- /* A GPUCluster takes that label away too, and then its DRA driver gives out the GPUs. */}}
    - {key: nvidia.com/gpu.deploy.dra-driver, operator: NotIn, values: ["true", paused-for-driver-upgrade]}
{{- else }}
- matchExpressions:
    - {{ $gpus }}
{{- end }}
{{- end }}
{{- end }}
