// Package cgroup reads from the host's control groups which pods still have containers. The kubelet tells nothing of
// a pod that was deleted by force, although its containers may run on.
package cgroup

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxDepth leaves room for a kubelet's cgroupRoot above kubepods, the QoS class and the pod.
const maxDepth = 6

// podGroup matches "podUID" of the cgroupfs driver, and "kubepods-burstable-podUID.slice" of the systemd driver,
// in which the UID has underscores.
var podGroup = regexp.MustCompile(`(?:^|-)pod([0-9a-f_-]{36})(?:\.slice)?$`)

// Tree is what the host has at /sys/fs/cgroup.
type Tree struct{ fs.FS }

// PodsWithContainers returns the pods whose group has a container's in it. The pod's own group is no sign, since the
// kubelet keeps that until the pod's volumes are unmounted. What cannot be read counts as gone.
func (t Tree) PodsWithContainers() sets.Set[types.UID] {
	root := "."
	if _, err := fs.Stat(t, "cgroup.controllers"); err != nil {
		root = "memory" // cgroup v1 has a tree for each controller, and a kubelet needs this one
	}
	pods := sets.New[types.UID]()
	_ = fs.WalkDir(t, root, func(path string, entry fs.DirEntry, err error) error { // it returns no error
		if err != nil || !entry.IsDir() {
			return nil
		}
		match := podGroup.FindStringSubmatch(entry.Name())
		if match == nil && strings.Count(path, "/") < maxDepth {
			return nil
		}
		if match != nil && t.hasGroups(path) {
			pods.Insert(types.UID(strings.ReplaceAll(match[1], "_", "-")))
		}
		return fs.SkipDir
	})
	return pods
}

func (t Tree) hasGroups(path string) bool {
	entries, _ := fs.ReadDir(t, path) // the group may have gone meanwhile
	return slices.ContainsFunc(entries, fs.DirEntry.IsDir)
}
