package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/capture"
)

// checkErrorLines passes on what nvidia-smi and the benchmarks have said is wrong.
func (f *findings) checkErrorLines(m Machine) {
	for _, line := range m.DriverErrors {
		remedy := "Read the kernel's log. After a driver upgrade, or for a GPU that has fallen off the bus, reboot."
		if strings.Contains(line, capture.NoTopology) {
			remedy = "A software RDMA device, such as siw or rxe, can cause this: look for one with rdma link. " +
				"Otherwise read the kernel's log."
		}
		f.citing(m.files(func(file Machine) bool { return slices.Contains(file.DriverErrors, line) }), func() {
			f.add(Fault, Health, "nvidia-smi says: "+line, remedy)
		})
	}
	for _, line := range m.WrongResults {
		f.citing(m.files(func(file Machine) bool { return slices.Contains(file.WrongResults, line) }), func() {
			f.add(Fault, Bandwidth, line, "Data was corrupted. Drain the node, and test its memory and its links.")
		})
	}
	const mostFailures = 8
	for i, failure := range m.Failures[:min(len(m.Failures), mostFailures)] {
		message := failure.String()
		if more := len(m.Failures) - mostFailures; i == mostFailures-1 && more > 0 {
			message += fmt.Sprintf("; %d more failed after it", more)
		}
		f.citing(m.files(func(file Machine) bool { return slices.Contains(file.Failures, failure) }), func() {
			f.add(Fault, Bandwidth, message, "What the run did not reach is not judged. "+
				"Read the lines around this one and the kernel's log, see to the cause, and run it again.")
		})
	}
}
