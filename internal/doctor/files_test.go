package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/capture"
)

const h100, a100Card = "NVIDIA H100 80GB HBM3", "NVIDIA A100 80GB PCIe"

// table lays out n rows of n cells, under a header. Rows and columns are labelled with a prefix and their number.
func table(n int, prefix, self string, cell func(i, j int) string) string {
	var header, rows strings.Builder
	for i := range n {
		fmt.Fprint(&header, " ", prefix, i)
		fmt.Fprint(&rows, "\n", prefix, i)
		for j := range n {
			if i == j {
				rows.WriteString(" " + self)
			} else {
				rows.WriteString(" " + cell(min(i, j), max(i, j)))
			}
		}
	}
	return header.String() + rows.String() + "\n"
}

func matrix(n int, link func(i, j int) string) string { return table(n, "GPU", "X", link) }

func everywhere(cell string) func(i, j int) string { return func(int, int) string { return cell } }

// among gives one cell to pairs within a group, and another to the rest.
func among(inside, outside string, groups ...[]int) func(i, j int) string {
	return func(i, j int) string {
		if slices.ContainsFunc(groups, func(g []int) bool { return slices.Contains(g, i) && slices.Contains(g, j) }) {
			return inside
		}
		return outside
	}
}

// links is "nvlink -s" for GPUs that each have 18 links in one state, or are in MIG mode.
func links(model string, states ...string) string {
	var text strings.Builder
	for i, state := range states {
		fmt.Fprintf(&text, "GPU %d: %s (UUID: GPU-%d)\n", i, model, i)
		if state == "MIG" {
			text.WriteString("Nvlink queries are not supported for Devices in MIG mode\n")
		} else {
			text.WriteString(strings.Repeat("Link 0: "+state+"\n", 18))
		}
	}
	return text.String()
}

func up(gpus int) []string { return slices.Repeat([]string{"26.562 GB/s"}, gpus) }

// ports is ibstat for InfiniBand ports with these rates.
func ports(rates ...int) string {
	var text strings.Builder
	for i, rate := range rates {
		fmt.Fprintf(&text, "CA 'mlx5_%d'\nPort 1:\nState: Active\nRate: %d\nLink layer: InfiniBand\n", i, rate)
	}
	return text.String()
}

// survey reads files that are named a, b and so on.
func survey(t *testing.T, files ...string) Report {
	t.Helper()
	var machines []Machine
	for i, text := range files {
		name := string(rune('a' + i))
		file, err := capture.Read(strings.NewReader(text), name)
		if err != nil || file.Damaged != nil {
			t.Fatal(err, file.Damaged)
		}
		machines = append(machines, Machine{Name: name, Capture: file})
	}
	machines, err := Merge(machines)
	if err != nil {
		t.Fatal(err)
	}
	return Run(machines, nil, nil)
}

// fileTest has files, and the start of each finding.
type fileTest struct{ files, want []string }

func files(texts ...string) fileTest { return fileTest{files: texts} }

func (test fileTest) find(want ...string) fileTest { return fileTest{test.files, want} }

func runFileTests(t *testing.T, tests map[string]fileTest) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, f := range survey(t, test.files...).Findings {
				got = append(got, fmt.Sprintf("%s %s %s: %s", f.Severity, f.Check, f.Node, f.Message))
			}
			if !slices.EqualFunc(got, test.want, strings.HasPrefix) {
				t.Errorf("got %q\nwant %q", got, test.want)
			}
		})
	}
}

func TestBoards(t *testing.T) {
	board := func(gpus int) string { return matrix(gpus, everywhere("NV18")) }
	cards := func(gpus int) string { return matrix(gpus, everywhere("SYS")) + links("L40", make([]string, gpus)...) }
	unjoined := func(gpus int) string { return matrix(gpus, everywhere("SYS")) }
	six := matrix(8, among("NV18", "SYS", []int{0, 1, 2, 3, 4, 5}))
	ethtool := func(name string, mbps int) string {
		return fmt.Sprintf("Settings for %s:\nSpeed: %dMb/s\n", name, mbps)
	}
	const short = "warning gpu-count a: the node shows 7 GPUs, but "
	runFileTests(t, map[string]fileTest{
		"whole":               files(board(8)+links(h100, up(8)...), board(16), board(4), board(2)),
		"one short":           files(board(7)).find(short + "NVSwitch boards have 8, so one may be missing"),
		"one short of two":    files(board(15)).find("warning gpu-count a: the node shows 15"),
		"two short":           files(board(6)).find("note gpu-count a"),
		"one short of four":   files(matrix(3, everywhere("NV6"))).find("warning gpu-count a: the node shows 3"),
		"short, by its links": files(links(h100, up(7)...)).find(short + "NVSwitch"),
		"beside whole boards": files(board(7), board(8), board(8)).find(short + "other nodes with NVSwitch have 8"),
		"cards beside theirs": files(cards(7), cards(8), cards(8), cards(4)).
			find(short + "other nodes with L40 have 8"),

		"MIG": files(six+links(h100, append(up(6), "MIG", "MIG")...), board(8)+links(h100, up(8)...)).
			find("note nvlinks a: MIG mode is on, and so no NVLink is used, on GPU6, GPU7"),
		"no MIG": files(six).find("fault nvlinks a: other GPUs have 18 NVLinks to the switch, but GPU6 has 0"),
		"asleep": files(board(4) + links(h100, append(up(3), "Sleep")...)).
			find("note nvlinks a: the state of 18 NVLinks is not understood (Sleep), and is not taken for down: GPU3"),

		"links join nothing":   files(unjoined(2), links(h100, up(2)...)).find("fault fabric a: NVLinks are up, but"),
		"cards of two bridges": files(unjoined(2) + links(a100Card, up(2)...)).find("warning fabric a"),
		"one GPU":              files("GPU0 CPU Affinity\nGPU0 X 0-7\n" + links(h100, up(1)...)),
		"one GPU outside MIG":  files(unjoined(2) + links(h100, "25 GB/s", "MIG")).find("note nvlinks"),
		"a matrix of PCIe only": files("$ nvidia-smi topo -mp\n" + unjoined(8) + links(h100, up(8)...)).
			find("warning matrix"),

		"switch managers": files(ports(800, 100, 100, 100, 100, 800)),
		"switch managers in text order": files(strings.NewReplacer("_2'", "_10'", "_3'", "_2'", "_4'", "_3'").
			Replace(ports(100, 100, 400, 100, 100))),
		"four slow ports": files(ports(100, 100, 400, 100, 100)).
			find(slices.Repeat([]string{"warning port-slow"}, 4)...),
		"untied interfaces": files(ports(400),
			ethtool("eth0", 100_000), ethtool("eth1", 200_000), ethtool("eno1", 1000)).
			find("warning port-slow a: eth0 runs at 100 Gb/s, and another port of its fabric at 200"),
	})
}

func TestWhatWasRead(t *testing.T) {
	in := survey(t, matrix(2, everywhere("NV18"))+"a remark\n", links(h100, up(2)...)+ports(400, 400, 400),
		portTest("mlx5_0", 390)+memoryTest(100)).Inputs
	if len(in) != 1 {
		t.Fatalf("got %+v", in)
	}
	got := fmt.Sprintf("%s, %d compared %q %q %q", in[0], in[0].Compared, in[0].Measured, in[0].Skipped, in[0].More)
	const want = `2 GPUs, 36 NVLinks, 3 ports and 2 measurements, 1 compared ` +
		`["400 Gb/s ports: 390 Gb/s one way, of a nominal 400 Gb/s (ib_write_bw)" "host memory: 100 GB/s (STREAM)"] ` +
		`["a: line 4 was not understood: \"a remark\""] ["nvbandwidth" "all_reduce_perf"]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
