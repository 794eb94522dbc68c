package lab

import (
	"fmt"
	"slices"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Rails returns a topology file for the preset hgx-h100, with an InfiniBand port beside each GPU.
// That of GPU i is mlx5_(11-i), and is down if i is listed.
func Rails(down ...int) string {
	preset, _ := topology.Preset("hgx-h100")
	spec := preset.Spec()
	var status []byte
	for i := range preset.Len() {
		paths := slices.Repeat([]topology.LinkKind{topology.NODE}, preset.Len())
		nic, state := topology.NIC{Name: fmt.Sprint("mlx5_", 11-i), Paths: paths}, "4: ACTIVE"
		if nic.Paths[i] = topology.PIX; slices.Contains(down, i) {
			state = "1: DOWN"
		}
		spec.NICs = append(spec.NICs, nic)
		status = fmt.Appendf(status, "\nInfiniband device '%s' port 1 status:\n\tstate: %s\n", nic.Name, state)
		status = append(status, "\trate: 400 Gb/sec (4X NDR)\n\tlink_layer: InfiniBand\n"...)
	}
	railed, _ := topology.New(spec) // it stays valid
	return railed.String() + string(status)
}
