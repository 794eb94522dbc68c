package gpupod_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpu-islands/gpu-islands/internal/gpupod"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

func TestWhichPodsAreInAGang(t *testing.T) {
	const (
		job     = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]"
		indexed = job + ", annotations: {batch.kubernetes.io/job-completion-index: '0'"
		sized   = "labels: {gpu-islands.io/group: g}, annotations: {gpu-islands.io/group-size: '3'"
		native  = "schedulerName: gpu-islands, schedulingGroup: {podGroupName: p}"
		ray     = "labels: {ray.io/cluster: c, ray.io/group: g"
		// inSet lacks the closing brace of its labels.
		inSet = job + ", labels: {jobset.sigs.k8s.io/jobset-name: s, jobset.sigs.k8s.io/jobset-uid: u, " +
			"jobset.sigs.k8s.io/restart-attempt: '0', jobset.sigs.k8s.io/replicatedjob-name: r, " +
			"jobset.sigs.k8s.io/replicatedjob-replicas: '2'"
		ofSeveral = inSet + ", jobset.sigs.k8s.io/global-replicas: '3'}"
	)
	for _, c := range []struct {
		gpus                 int
		metadata, spec, want string
	}{
		{4, "", "", "none"},
		{4, job, "", "none"},
		{4, job + ", labels: {kueue.x-k8s.io/podset: main}", "", "default/job/j/u 0 jobs"},
		{1, job + ", labels: {kueue.x-k8s.io/podset: main}", "", "default/job/j/u 0 jobs"},
		{4, job, "subdomain: s", "none"},
		{4, indexed + "}", "", "none"},
		{4, indexed + "}", "subdomain: s", "default/job/j/u 0 jobs"},
		{4, indexed + "}, labels: {gpu-islands.io/group: g}", "", "default/job/j/u 0 jobs"},
		{4, indexed + ", gpu-islands.io/group-size: '1'}", "subdomain: s", "none"},
		{4, indexed + ", gpu-islands.io/group-size: '3'}", "", "default/job/j/u 3 "},
		{4, "annotations: {gpu-islands.io/group-size: '3'}", "", "error"},
		{4, indexed + ", gpu-islands.io/group-within: nvlink-domain}", "", "default/job/j/u 0 jobs"},
		{1, indexed + "}", "", "none"},
		{1, indexed + "}", "subdomain: s", "default/job/j/u 0 jobs"},
		{1, indexed + ", gpu-islands.io/rdma: any}", "", "default/job/j/u 0 jobs"},
		{1, sized + "}", "", "default/group/g 3 "},
		{4, sized + "}", "schedulerName: default-scheduler, schedulingGroup: {podGroupName: p}", "none"},
		{4, sized + "}", native, "default/group/g 3 "},
		{4, "annotations: {gpu-islands.io/group-size: '3'}", native, "default/schedulinggroup/p 3 "},
		{4, "annotations: {gpu-islands.io/group-size: '1'}", native, "none"},
		{4, ofSeveral, native, "default/schedulinggroup/p 0 podgroups"},
		{0, "", native, "default/schedulinggroup/p 0 podgroups"},
		{4, "labels: {scheduling.x-k8s.io/pod-group: p}", "", "default/podgroup/p 0 podgroups"},
		{0, "labels: {grove.io/podgang: p}", "", "default/podgang/p 0 podgangs"},
		{4, ray + "}", "", "none"},
		{4, ray + ", ray.io/worker-group-replica-name: g-x}", "", "default/ray/c/g-x 0 rayclusters"},
		{4, ofSeveral, "", "default/jobset/s/u/0 0 jobsets"},
		{0, ofSeveral, "", "none"},
		{4, inSet + "}", "", "default/jobset/s/u/0 0 jobsets"},
		{4, inSet + ", jobset.sigs.k8s.io/global-replicas: '2'}", "", "default/jobset/s/r/u/0 0 jobs"},
		{
			4, ofSeveral + ", annotations: {gpu-islands.io/gang-per: replicated-job}", "",
			"default/jobset/s/r/u/0 0 jobs",
		},
		{4, ofSeveral + ", annotations: {gpu-islands.io/group-within: a}", "", "default/jobset/s/r/u/0 0 jobs"},
		{4, sized + ", kueue.x-k8s.io/workload: w}", "nodeSelector: {kubernetes.io/hostname: h}", "none"},
		{4, "annotations: {gpu-islands.io/group-within: nvlink-domain}", "", "error"},
	} {
		pod := lab.Pod("pod", c.gpus)
		lab.Must(t, yaml.Unmarshal(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s}}", c.metadata, c.spec), pod))
		if got := gangOf(pod); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func gangOf(pod *corev1.Pod) string {
	switch gang, err := gpupod.Gang(pod, gpupod.GPUs(pod)); {
	case err != nil:
		return "error"
	case gang == nil:
		return "none"
	default:
		return fmt.Sprint(gang.ID, " ", gang.Size, " ", gang.Source.Resource)
	}
}

// Room for a member that should have come at once is given up after a minute, which is too soon for a launcher.
func TestTheNodesOfATrainJobExpectAMemberToComeLater(t *testing.T) {
	for replicatedJob, want := range map[string]bool{"workers": true, "node": false} {
		pod := lab.Pod("pod", 4)
		lab.Must(t, yaml.Unmarshal(fmt.Appendf(nil, `metadata: {
			ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, controller: true}],
			labels: {jobset.sigs.k8s.io/jobset-name: s, jobset.sigs.k8s.io/replicatedjob-name: %s}}`,
			replicatedJob), pod))
		if got := gpupod.Read(pod).Gang.AtOnce; got != want {
			t.Errorf("%s: at once is %v", replicatedJob, got)
		}
	}
}
