package cgroup

import (
	"testing"
	"testing/fstest"
)

func TestOnlyAPodWithAContainersGroupCounts(t *testing.T) {
	const (
		uid     = "0a1b2c3d-0000-4000-8000-00000000000f"
		escaped = "0a1b2c3d_0000_4000_8000_00000000000f"
		slice   = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + escaped + ".slice"
	)
	for name, test := range map[string]struct {
		files []string
		runs  bool
	}{
		"v2 with systemd":      {[]string{"cgroup.controllers", slice + "/cri-containerd-1.scope/cgroup.procs"}, true},
		"below a cgroupRoot":   {[]string{"cgroup.controllers", "kubelet.slice/" + slice + "/c/cgroup.procs"}, true},
		"v1 with cgroupfs":     {[]string{"memory/kubepods/pod" + uid + "/1f/cgroup.procs"}, true},
		"only the pod's group": {[]string{"cgroup.controllers", slice + "/cgroup.procs"}, false},
		"nothing is mounted":   {nil, false},
	} {
		tree := fstest.MapFS{}
		for _, file := range test.files {
			tree[file] = &fstest.MapFile{}
		}
		pods := Tree{tree}.PodsWithContainers()
		if pods.Has(uid) != test.runs || pods.Len() > 1 {
			t.Errorf("%s: the pods are %v", name, pods)
		}
	}
}
