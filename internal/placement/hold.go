package placement

import "github.com/gpu-islands/gpu-islands/pkg/topology"

// Hold is GPUs that are kept for a pending pod, from pods of lower or equal priority.
// kube-scheduler's nomination keeps only a count, so a smaller pod could still break the island that is being cleared.
type Hold struct {
	For *Pod
	// GPUs are free, or those of terminating pods.
	GPUs topology.Set
}

// Holds returns what is held on a node, for the pod of the highest priority first.
func (s *Snapshot) Holds(n *Node) (holds []Hold) {
	if n.Allocator == nil {
		return nil
	}
	open := n.Free | n.terminating()&n.Healthy
	for _, nominee := range n.Nominees {
		if n.Holder(nominee.ID).Basis == Assumed {
			continue
		}
		hold := Hold{For: nominee.Pod}
		choice, err := n.Choose(open, nominee.Request)
		switch {
		case err == nil && (choice.Quality == topology.Linked || !n.CouldLink(nominee.Request)):
			hold.GPUs = choice.GPUs
		case s.recent(nominee.Nomination):
			hold.GPUs = open // its victims are not terminating yet, so any free GPU may be part of its set
		default:
			continue // its set has been taken, and kube-scheduler may never clear the nomination
		}
		holds, open = append(holds, hold), open&^hold.GPUs
	}
	return holds
}

// HoldsAgainst returns the holds on a node that the pod has to respect, and all of their GPUs.
func (c *Cycle) HoldsAgainst(n *Node) (holds []Hold, gpus topology.Set) {
	for _, hold := range c.Snapshot.Holds(n) {
		// Among equal nominees the order decides, or each would keep the set from the other.
		if hold.For.ID == c.Pod.ID || hold.For.Priority < c.Pod.Priority {
			break
		}
		holds, gpus = append(holds, hold), gpus|hold.GPUs
	}
	return holds, gpus
}

// Devices returns the node's as the pod finds them now. Those of its own earlier bind are free to it.
func (c *Cycle) Devices(n *Node) Devices {
	devices := n.Devices
	if own := n.Holder(c.Pod.ID); own.Basis == Assumed {
		devices.Free |= own.GPUs & devices.Healthy
	}
	_, held := c.HoldsAgainst(n)
	if devices.NUMA.Policy != "" && devices.Free&held != 0 {
		held = devices.Free // the Topology Manager knows of no hold, and could force the pod onto those very GPUs
	}
	devices.Free &^= held
	return devices
}

// Prospect returns the node's devices as the pod will find them once the terminating pods have gone.
func (c *Cycle) Prospect(n *Node) Devices {
	devices := c.Devices(n)
	_, held := c.HoldsAgainst(n)
	devices.Free = (devices.Free | n.Free | n.terminating()&n.Healthy) &^ held
	return devices
}
