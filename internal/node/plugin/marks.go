package plugin

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

// marks are the plugin's keys on its Node. The zero value has none.
type marks struct{ labels, annotations map[string]string }

func (p *Plugin) marks() marks {
	t, islands := describe.Among(p.topology(), p.whole()), [][]int{}
	for _, island := range t.Islands() {
		islands = append(islands, island.Indexes())
	}
	m := marks{
		labels: map[string]string{
			names.LargestIslandLabel: strconv.Itoa(t.LargestLinked(t.All())), names.InterconnectLabel: string(t.Interconnect()), names.FabricLabel: fabricLabel(t),
		},
		annotations: map[string]string{names.IslandsAnnotation: strings.ReplaceAll(fmt.Sprint(islands), " ", ",")},
	}
	if p.observing {
		m.annotations[names.ObservedAnnotation] = "true"
	}
	return m
}

// on returns a copy of node with exactly these marks.
func (m marks) on(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	for _, key := range names.PluginLabels {
		if delete(node.Labels, key); m.labels[key] != "" {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, m.labels[key])
		}
	}
	for _, key := range names.PluginAnnotations {
		if delete(node.Annotations, key); m.annotations[key] != "" {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, m.annotations[key])
		}
	}
	return node
}
