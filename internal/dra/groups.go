package dra

import (
	"encoding/json"
	"errors"
	"path"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/lru"

	"github.com/gpu-islands/gpu-islands/internal/snapshot"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// knownGroups lets nodes that are built alike share an answer. Each takes the library a millisecond or more.
var knownGroups = lru.New(1024)

// groups says which of some GPUs the constraints let a claim have together.
func (n *Node) groups(asked demand, gpus topology.Set) snapshot.Groups {
	if gpus == 0 { // as on a node whose topology is not known
		return ""
	}
	compared := make([][]resourcev1.DeviceAttribute, n.links.Len())
	for _, d := range n.pool.devices {
		if gpu := n.gpus[d.Name] & gpus; gpu != 0 && d.whole {
			for _, name := range asked.Match { // a slice may leave the driver's own domain out
				full, short := resourcev1.QualifiedName(name), resourcev1.QualifiedName(path.Base(string(name)))
				compared[gpu.First()] = append(compared[gpu.First()], d.Attributes[full], d.Attributes[short])
			}
		}
	}
	values, _ := json.Marshal(compared) // it has no value that JSON lacks
	key := [2]string{string(demand{Match: asked.Match}.encode()), string(values)}
	if known, found := knownGroups.Get(key); found {
		return known.(snapshot.Groups)
	}
	groups, sure := n.findGroups(asked, gpus)
	if sure {
		knownGroups.Add(key, groups)
	}
	return groups
}

// findGroups asks the library's allocator. It is not sure if that has failed to answer.
func (n *Node) findGroups(asked demand, gpus topology.Set) (_ snapshot.Groups, sure bool) {
	sure = true
	together := func(some topology.Set) bool {
		_, err := n.allocate(asked.claim(some.Len()), some)
		sure = sure && (err == nil || errors.Is(err, errUnsatisfied))
		return err == nil
	}
	if together(gpus) {
		return "", true
	}
	groups, firsts := make([]byte, n.links.Len()), []int{}
	for gpu := range gpus.All() {
		group := slices.IndexFunc(firsts, func(first int) bool { return together(topology.SetOf(first, gpu)) })
		if group < 0 {
			group, firsts = len(firsts), append(firsts, gpu)
		}
		groups[gpu] = byte(group)
	}
	return snapshot.Groups(groups), sure
}
