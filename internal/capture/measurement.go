package capture

import "github.com/gpu-islands/gpu-islands/pkg/topology"

// Path is what a benchmark's data crosses.
type Path uint8

// The paths.
const (
	// Mixed is for figures that tell of no one link, such as copies to all GPUs at once.
	Mixed Path = iota
	// Pair is from one GPU to another.
	Pair
	// Host is between a GPU and the host's memory.
	Host
	// Collective is among the GPUs of a job.
	Collective
	// Network is from one RDMA port to another.
	Network
	// Memory is between the CPUs and their memory.
	Memory
)

// Measurement is one figure of a benchmark.
type Measurement struct {
	Tool Command
	Path Path
	// Test names the test, and the settings that change its result. Only figures of one test compare.
	Test string
	// Rate is in one direction: a figure for both has been halved.
	Rate topology.Bandwidth
	// File and Line are where the figure's table starts.
	File string
	Line int

	// Devices are all that CUDA saw, in its order. Of a pair or a host's copy, From and To are indexes into them.
	Devices  []Device
	From, To int
	// Indirect is true if the GPUs had no peer access, so that the data went through the host.
	Indirect bool

	// Name is a collective's, such as "all_reduce", with any setting that keeps it off its usual path.
	Name string
	// Hosts names the machines of a collective. It is empty if the output does not list the ranks.
	Hosts []string
	// Saturates is true for a collective or a network test that is known to fill the links.
	Saturates bool

	// Port is the RDMA device of a network test. It is empty if the output lacks its top.
	Port string
}

// Device is a GPU as CUDA lists it. Either field may be unknown.
type Device struct {
	Model string
	// Address sorts as the PCI addresses do, which is nvidia-smi's order.
	Address string
}

// noResult is what is said of a benchmark's output that has no figure.
const noResult = "this run has no result; it failed, or the output is cut off"
