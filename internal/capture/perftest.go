package capture

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// smallestMessage is the size in bytes below which the message rate, and not the link, is the limit.
const smallestMessage = 64 << 10

var (
	perfHeading    = regexp.MustCompile(`\b((?:RDMA_Write|RDMA_Read|Send)\w* (?:Bidirectional )?)BW Test`)
	perfColumns    = regexp.MustCompile(`bytes #iterations BW peak\[\S+\] BW average\[([MG]i?[Bb])/sec\]`)
	perfSubheading = regexp.MustCompile(perfColumns.String() + `|Waiting for client to connect|BW peak won.t be`)
	perfDevice     = regexp.MustCompile(`\bDevice ?: ` + deviceName)
	perfLinkType   = regexp.MustCompile(`\bLink type ?: (\w+)`)
	perfQueues     = regexp.MustCompile(`\bNumber of qps ?: ?(\d+)`)
	perfRow        = regexp.MustCompile(
		`(?:^| )(\d{1,12}) \d+ ` + number + ` (` + number + `) \d+[.,]\d+(?: ` + number + `)?$`)
	perfRoutine = regexp.MustCompile(`^(?:Dual-port|Number of qps|Connection type|PCIe relax order|ibv_wr\* API|` +
		`[RT]X depth|CQ Moderation|CQE Poll Batch|Mtu|G[Ii][Dd](?: index)?|Max inline data|Outstand reads|` +
		`rdma_cm QPs|Data ex\. method|Post List|(?:local|remote) address|Use ROCm memory) ?:|` +
		`Waiting for client to connect|^Conflicting CPU frequency|BW peak won.t be`)
	// perfUnits are in MB/s. What perftest calls a megabyte has 2^20 bytes.
	perfUnits = map[string]float64{"MB": 1.048576, "MiB": 1.048576, "Gb": 125}
)

// readPerftest reads the output of ib_write_bw, and of ib_read_bw and ib_send_bw, which have the same shape.
func readPerftest(s section, c *Capture) error {
	test, device, linkType := s.value(perfHeading), s.value(perfDevice), s.value(perfLinkType)
	queues := s.value(perfQueues)
	for _, table := range s.parts(perfColumns) {
		run := Measurement{Tool: Perftest, Port: device, Line: s.lines[0].number}
		// On RoCE, one queue pair often gets only half of the port's rate.
		run.Saturates = queues != "1" || linkType != "Ethernet"
		unit, rows, largest := perfUnits[table.value(perfColumns)], 0, 0
		if strings.Contains(test, "Bidirectional") {
			unit /= 2
		}
		for _, l := range table.lines {
			if row := l.match(perfRow); row != nil && unit > 0 {
				run.Rate, rows = max(run.Rate, topology.Bandwidth(decimal(row[2])*unit+0.5)), rows+1
				largest = max(largest, whole(row[1]))
			}
		}
		run.Test = fmt.Sprintf("%s%s, %s queue pairs, %d bytes", test, linkType, queues, largest)
		if largest >= smallestMessage {
			run.Path = Network
		}
		if rows == 0 {
			c.skip(table.lines[0], noResult)
			continue
		}
		if c.Measurements = append(c.Measurements, run); run.Path != Network {
			c.skip(table.lines[0], "the messages of this run are too small to fill a link; run it with -s 1048576")
		}
	}
	if test != "" && s.value(perfColumns) == "" {
		c.skip(s.lines[0], noResult)
	}
	return nil
}
