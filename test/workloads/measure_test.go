package workloads

import "testing"

func TestTheMeasuringJobGetsALinkedSet(t *testing.T) {
	s := newSite(t, "pcie", "two-islands")
	s.hold(1, 0)
	s.apply("measure/job")
	s.wantOn(s.want("measure", "1 linked"), 1)
}
