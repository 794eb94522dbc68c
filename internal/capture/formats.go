package capture

import (
	"regexp"
	"slices"
	"strings"
)

// Command is one whose output can be read.
type Command string

// The commands.
const (
	Topo         Command = "nvidia-smi topo -m"
	NVLinkStatus Command = "nvidia-smi nvlink -s"
	C2CStatus    Command = "nvidia-smi c2c -s"
	SMI          Command = "nvidia-smi"
	Ibstat       Command = "ibstat"
	Ibstatus     Command = "ibstatus"
	Devinfo      Command = "ibv_devinfo"
	Ethtool      Command = "ethtool"
	Ibdev2netdev Command = "ibdev2netdev"
	RDMALink     Command = "rdma link"
	P2PTest      Command = "p2pBandwidthLatencyTest"
	NVBandwidth  Command = "nvbandwidth"
	NCCLTests    Command = "nccl-tests"
	Perftest     Command = "ib_write_bw"
	Stream       Command = "STREAM"
)

// IsBenchmark reports whether the command measures bandwidth.
func (c Command) IsBenchmark() bool {
	return slices.ContainsFunc(formats, func(f format) bool { return f.command == c && f.program != nil })
}

// format says how to find one command's output in a file, and how to read it.
// Its patterns see a line without styling or margin, and with each run of white space as one space.
type format struct {
	// command is empty if only the reader can tell.
	command Command
	// heading starts a section, which lasts until the next heading of any format or the next shell prompt.
	heading *regexp.Regexp
	// subheading starts one only outside this format's sections, as in a paste that lacks the top.
	subheading *regexp.Regexp
	// lone is true if a section is one line, which may stand inside any other.
	lone bool
	// routine matches a section's lines that are understood, and tell nothing that is checked.
	routine *regexp.Regexp
	// failure matches a line in which a benchmark says that it has failed. Other commands have none.
	failure *regexp.Regexp
	// program matches the name of a benchmark's program.
	program *regexp.Regexp
	// read is nil for the matrix, which is looked for in all that the other formats leave.
	read func(section, *Capture) error
}

// formats are tried on each line in this order.
var formats = []format{
	{heading: simulateLine, lone: true, read: readSimulation},
	{command: SMI, heading: driverError, lone: true, read: readDriverError},
	{heading: gpuHeading, read: readGPU},
	{command: Ibstatus, heading: ibstatusHeading, routine: ibstatusRoutine, read: readIbstatus},
	{command: Ibstat, heading: ibstatHeading, routine: ibstatRoutine, read: readIbstat},
	{command: Devinfo, heading: devinfoHeading, routine: devinfoRoutine, read: readDevinfo},
	{command: Ethtool, heading: ethtoolHeading, routine: ethtoolRoutine, read: readEthtool},
	{command: Ibdev2netdev, heading: ibdev2netdevLine, lone: true, read: readIbdev2netdev},
	{command: RDMALink, heading: rdmaLinkLine, lone: true, read: readRDMALink},
	{
		command: P2PTest, heading: p2pHeading, subheading: p2pSubheading,
		routine: p2pRoutine, failure: p2pFailure, program: p2pProgram, read: readP2P,
	},
	{
		command: NVBandwidth, heading: nvbHeading, subheading: nvbSubheading,
		routine: nvbRoutine, failure: nvbFailure, program: nvbProgram, read: readNVBandwidth,
	},
	{
		command: NCCLTests, heading: ncclHeading, subheading: ncclSubheading,
		routine: ncclRoutine, failure: ncclFailure, program: ncclName, read: readNCCL,
	},
	{
		command: Perftest, heading: perfHeading, subheading: perfSubheading,
		routine: perfRoutine, failure: perfFailure, program: perfProgram, read: readPerftest,
	},
	{
		command: Stream, heading: streamHeading, subheading: streamColumns,
		routine: streamRoutine, failure: crash, program: streamProgram, read: readStream,
	},
	{heading: matrixHeader},
}

// anyOf returns a pattern that matches where one of these does.
func anyOf(patterns ...*regexp.Regexp) *regexp.Regexp {
	var choices []string
	for _, pattern := range patterns {
		choices = append(choices, "(?:"+pattern.String()+")")
	}
	return regexp.MustCompile(strings.Join(choices, "|"))
}
