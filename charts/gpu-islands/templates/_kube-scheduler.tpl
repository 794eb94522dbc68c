{{/* The release of kube-scheduler that suits the cluster. EKS and GKE add suffixes to their versions that no image has.
Argo CD before 3.3.3 leaves the patch number out, which reads as 0, and AKS numbers its own patches from 100.
A first release lacks fixes, so those get a patch that is known to be good. */}}
{{- define "gpu-islands.schedulerVersion" -}}
{{- $goodPatches := dict "1.30" 14 "1.31" 14 "1.32" 13 "1.33" 13 "1.34" 10 "1.35" 7 "1.36" 3 "1.37" 2 }}
{{- $version := semver .Capabilities.KubeVersion.Version }}
{{- $minor := printf "%d.%d" $version.Major $version.Minor }}
{{- $patch := $version.Patch }}
{{- if or (eq $patch 0) (ge $patch 100) }}{{ $patch = get $goodPatches $minor | default 0 }}{{ end }}
{{- printf "v%s.%d" $minor $patch }}
{{- end }}

{{/* The value of kube-scheduler's --feature-gates, which may be empty. */}}
{{- define "gpu-islands.schedulerGates" -}}
{{- $minor := regexFind "1\\.[0-9]+" (toString .Values.scheduler.image.tag) }}
{{- $version := print ($minor | default (regexFind "1\\.[0-9]+" .Capabilities.KubeVersion.Version)) ".0" }}
{{- $own := .Values.scheduler.featureGates | default dict }}
{{- $gates := dict }}
{{- /* With it, a pod can stay parked for five minutes after its victims have gone. A later release may lock it. */}}
{{- if semverCompare ">=1.33.0 <1.39.0" $version }}{{ $_ := set $gates "SchedulerAsyncPreemption" false }}{{ end }}
{{- /* Without it, pods that ask for nvidia.com/gpu never reach a DRA driver's nodes. It is on by default from 1.36.
It does nothing until a DeviceClass stands for a resource, which takes the same gate on the API server.
But it needs DRA itself, and no emulated version before 1.34 has it. */}}
{{- $flags := join " " .Values.scheduler.extraArgs }}
{{- $lacksDRA := or (not (dig "DynamicResourceAllocation" true $own)) (regexMatch "DynamicResourceAllocation=false|--emulated-version" $flags) }}
{{- if and (semverCompare ">=1.34.0 <1.36.0" $version) (or (include "gpu-islands.dra" .) (not $lacksDRA)) }}
{{- $_ := set $gates "DRAExtendedResource" true }}
{{- end }}
{{- range $name, $on := $own }}{{ $_ := set $gates $name $on }}{{ end }}
{{- /* The extender keeps the gangs of PodGroups. A kube-scheduler that kept them too would not ask it about every member. */}}
{{- if semverCompare ">=1.36.0" $version }}
{{- range $name := keys $gates }}{{ if regexMatch "Workload|Gang|PodGroup" $name }}{{ $_ := unset $gates $name }}{{ end }}{{ end }}
{{- end }}
{{- /* DRA is always on from 1.35. From 1.38, kube-scheduler does not know the gate, and would not start. */}}
{{- if semverCompare ">=1.38.0" $version }}{{ $_ := unset $gates "DynamicResourceAllocation" }}{{ end }}
{{- $list := list }}
{{- range $name, $on := $gates }}{{ $list = append $list (printf "%s=%t" $name $on) }}{{ end }}
{{- join "," $list }}
{{- end }}
