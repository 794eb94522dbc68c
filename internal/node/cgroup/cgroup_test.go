package cgroup

import (
	"testing"
	"testing/fstest"
)

func TestOnlyAPodWithProcessesCounts(t *testing.T) {
	const (
		uid     = "0a1b2c3d-0000-4000-8000-00000000000f"
		escaped = "0a1b2c3d_0000_4000_8000_00000000000f"
		slice   = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + escaped + ".slice"
		v1      = "pids/kubepods/pod" + uid
		v2      = "cgroup.controllers"
		busy    = "populated 1\nfrozen 0\n"
		empty   = "populated 0\nfrozen 1\n"
	)
	type files = map[string]string
	for name, test := range map[string]struct {
		files files
		runs  bool
	}{
		"v2 with systemd":    {files{v2: "", slice + "/cgroup.events": busy}, true},
		"below a cgroupRoot": {files{v2: "", "kubelet.slice/" + slice + "/cgroup.events": busy}, true},
		"v2, an empty child": {files{v2: "", slice + "/cgroup.events": empty, slice + "/c/cgroup.procs": ""}, false},
		"v1 with cgroupfs":   {files{v1 + "/pids.current": "3\n", v1 + "/1f/cgroup.procs": ""}, true},
		"v1, an empty child": {files{v1 + "/pids.current": "0\n", v1 + "/crio-1/cgroup.procs": ""}, false},
		"nothing is mounted": {nil, false},
	} {
		tree := fstest.MapFS{}
		for file, text := range test.files {
			tree[file] = &fstest.MapFile{Data: []byte(text)}
		}
		pods := Tree{tree}.PodsWithProcesses()
		if pods.Has(uid) != test.runs || pods.Len() > 1 {
			t.Errorf("%s: the pods are %v", name, pods)
		}
	}
}
