package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-islands/gpu-islands/internal/capture"
	"github.com/gpu-islands/gpu-islands/test/garble"
)

// listed is "nvidia-smi -L".
func listed(model string, gpus int) (text string) {
	for i := range gpus {
		text += fmt.Sprintf("GPU %d: %s (UUID: GPU-%d)\n", i, model, i)
	}
	return text
}

// copyTest is nvbandwidth without a list of devices.
func copyTest(n int, rate func(i, j int) string) string {
	return "Running device_to_device_memcpy_read_ce.\nmemcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)\n" +
		table(n, "", "N/A", rate)
}

func TestBoardsWithoutNVLink(t *testing.T) {
	bare := func(gpus int) string { return matrix(gpus, everywhere("SYS")) }
	const none = " nvlinks a: each " + h100 + " is built with NVLinks, but in the matrix "
	runFileTests(t, map[string]fileTest{
		"a whole board":   files(bare(8) + listed(h100, 8)).find("fault" + none + "GPU0 has 0, "),
		"in a bug report": files("GPU 0: " + h100 + "\n" + bare(4)).find("fault" + none),
		"by a benchmark":  files(bare(8)+collective(1, 8, 18)).find("fault"+none, "fault bandwidth"),
		"one GPU of four": files(matrix(4, among("NV6", "SYS", []int{0, 1, 2})) + listed(h100, 4)).
			find("fault" + none + "GPU3"),
		"two of a board":   files(bare(2) + listed(h100, 2)).find("warning" + none),
		"a part of a mesh": files(bare(4) + listed("Tesla V100-SXM2-16GB", 4)).find("warning nvlinks"),
		"a switch is lost": files(matrix(8, everywhere("NV14")) + listed(h100, 8)).
			find("fault nvlinks a: each " + h100 + " is built with 18 NVLinks to the switch, but the matrix shows 14"),
		"a board without a switch": files(matrix(4, everywhere("NV6")) + listed(h100, 4)),
		"cards":                    files(bare(8) + listed(a100Card, 8)),
		"in MIG mode": files(bare(4) + strings.ReplaceAll(listed(h100, 4), ")\n", ")\nMIG 1g.10gb Device 0:\n")).
			find("note nvlinks"),
		"a matrix of PCIe": files("$ nvidia-smi topo -mp\n" + bare(8) + listed(h100, 8)).
			find("warning matrix"),
		"beside whole ones": files(bare(8)+listed(h100, 8), matrix(8, everywhere("NV18"))+listed(h100, 8)).
			find("fault" + none),
	})
}

func TestABoardBesideADisplay(t *testing.T) {
	const a100, display = "NVIDIA A100-SXM4-80GB", "NVIDIA DGX Display"
	board := []int{0, 1, 2, 3}
	all := devices(a100, 1, 2, 3, 4) + strings.Replace(devices(display, 5), "Device: 0", "Device: 4", 1)
	runFileTests(t, map[string]fileTest{
		"pairs": files(all + pairTest(5, among("93.0", "40.0", board))),
		"on a switch": files(devices(a100, 1, 2, 3, 4, 5, 6) + "Device: 6, " + display +
			", pciBusID: 7, pciDeviceID: 0, pciDomainID:0\n" +
			pairTest(7, among("270.0", "0.0", []int{0, 1, 2, 3, 4, 5}))),
		"a collective": files(matrix(5, among("NV4", "PHB", board)) +
			strings.ReplaceAll(collective(1, 4, 210), h100, a100)),
	})
}

func TestSlowGPUsWithFewFacts(t *testing.T) {
	butLast := func(n int, usual, last string) string {
		return copyTest(n, func(_, j int) string { return map[bool]string{false: usual, true: last}[j == n-1] })
	}
	var lines strings.Builder
	for i := range 8 {
		fmt.Fprintf(&lines, "Process %d (h%d): device %d: NVIDIA GB200 (00000000:0%[3]d:00)\n", i, i/4, i%4)
	}
	processes := lines.String()
	oneRow := func(test, title string) string {
		return "Running " + test + ".\nmemcpy " + title + " bandwidth (GB/s)\n0 1 2 3\n0 390.0 390.0 190.0 390.0\n"
	}
	tray, toAll := matrix(4, everywhere("NV18")), oneRow("one_to_all_write_ce", "CE GPU(column) -> All GPUs total")
	const fault = "fault bandwidth a: "
	runFileTests(t, map[string]fileTest{
		"a rack": files(tray + processes + butLast(8, "820.0", "820.0")),
		"all of a rack": files(tray + processes + butLast(8, "410.0", "410.0")).
			find(fault + "CUDA device 0 to CUDA device 1 carries 410 GB/s in nvbandwidth, of a nominal 900 GB/s;"),
		"no model": files(tray + butLast(4, "390.0", "390.0")),
		"no model, all slow": files(tray + butLast(4, "37.0", "37.0")).
			find(fault + "GPU0 to GPU1 carries 37 GB/s in nvbandwidth, of a nominal 450 GB/s or more"),
		"no model, a slow bridge": files(matrix(2, everywhere("NV4")) + butLast(2, "", "52.0")),
		"a small buffer": files(tray + "nvbandwidth Version: v0.8\nYou have chosen a buffer size that is smaller\n" +
			butLast(4, "37.0", "37.0")),
		"no matrix, all slow": files(listed(h100, 4) + butLast(4, "37.0", "37.0")).
			find(fault + "CUDA device 0 to CUDA device 1 carries 37 GB/s in nvbandwidth, " +
				"of a nominal 150 GB/s or more"),
		"figures alone":   files(butLast(6, "390.0", "190.0")).find(fault + "CUDA device 0 to CUDA device 5"),
		"one GPU on PCIe": files(butLast(6, "390.0", "40.0")).find(fault + "CUDA device 0 to CUDA device 5"),
		"one GPU cut off": files(butLast(6, "390.0", "N/A")).find(fault + "CUDA device 0 to CUDA device 5 has no peer"),
		"all pairs crawl": files(butLast(2, "", "0.02")).find("warning bandwidth a: CUDA device 0 to CUDA device 1"),
		"lower figures alone": files(butLast(6, "48.0", "24.0")).
			find("warning bandwidth a: CUDA device 0 to CUDA device 5"),
		"no peer access": files(tray + copyTest(4, among("N/A", "390.0", []int{1, 2}))).
			find(fault + "GPU1 to GPU2 has no peer access"),
		"none by design": files(copyTest(4, among("270.0", "N/A", []int{0, 1}, []int{2, 3}))),
		"to all peers":   files(tray + toAll).find(fault + "CUDA device 2 to all other GPUs carries 190"),
		"to other peers": files(toAll),
		"its own memory": files(oneRow("device_local_copy", "local GPU(column)")).
			find("warning bandwidth a: the memory of CUDA device 2"),
	})
}

func TestWhichCollectivesCompare(t *testing.T) {
	run := func(name, operation string, algorithm, bus float64) string {
		if name != "" {
			name = "# Collective test starting: " + name + "_perf\n"
		}
		return name + "# size count type redop root algbw busbw\n" +
			fmt.Sprintf("1073741824 8 float %s -1 %.2f %.2f\n", operation, algorithm, bus)
	}
	named := func(name, text string) string { return "$ ./" + name + "_perf\n" + text }
	direct := matrix(4, everywhere("NV6"))
	runFileTests(t, map[string]fileTest{
		"other sizes": files(run("all_reduce", "sum", 400, 700) + run("all_reduce", "sum", 80, 150)),
		"one size": files(run("all_reduce", "sum", 400, 700) + run("all_reduce", "sum", 80, 140)).
			find("warning"),
		"unknown sizes":            files(run("sendrecv", "sum", 400, 400) + run("sendrecv", "sum", 40, 40)),
		"all-gather or all-to-all": files(run("", "none", 400, 375) + run("", "none", 80, 75)),
		"bare tables":              files(run("", "sum", 400, 700) + run("", "sum", 80, 140)),
		"either, on two nodes": files(run("", "none", 400, 375), run("", "none", 80, 75)).
			find("warning bandwidth b"),
		"all-to-all on two hosts": files(ports(400, 400, 400, 400) + named("alltoall", collective(2, 8, 60))),
		"one peer at a time":      files(direct + named("sendrecv", collective(1, 4, 120))),
		"a slow broadcast": files(direct + named("broadcast", collective(1, 4, 20))).
			find("fault bandwidth"),
		"few channels": files("$ export NCCL_MAX_NCHANNELS=2\n" + collective(1, 8, 40)),
		"a failure": files(direct + "a: Test CUDA failure common.cu:9 'no device'").
			find("fault bandwidth a: nccl-tests failed at line 6: a: Test CUDA"),
	})
}

func TestManyFailuresMakeFewFindings(t *testing.T) {
	found := survey(t, strings.Repeat("$ ./all_reduce_perf\nTest failure common.cu:9\n", 20)).Findings
	if len(found) != 8 || !strings.HasSuffix(found[7].Message, "; 12 more failed after it") {
		t.Errorf("got %+v", found)
	}
}

func TestWhatWasNotJudged(t *testing.T) {
	board := matrix(8, everywhere("NV18"))
	for name, test := range map[string]struct{ text, why, caveat string }{
		"all of it was":  {board + collective(1, 8, 470), "", ""},
		"cards or board": {matrix(2, everywhere("SYS")), "whether the GPUs should have NVLink", ""},
		"no model": {
			board + copyTest(8, everywhere("390.0")), "whether the links are at full speed; 56 measurements", "",
		},
		"a table is left out": {
			board + strings.Replace(copyTest(8, everywhere("30.0")), "GB/s", "GiB/s", 1),
			"", "Output of nvbandwidth had no",
		},
		"only each other": {copyTest(3, everywhere("9.0")), "whether 6 measurements are all slow", ""},
		"one pair": {
			copyTest(2, everywhere("9.0")), "2 measurements, since " + gapLinks, "Nothing could be judged of a.",
		},
		"beside a matrix": {
			board + collective(2, 8, 3), "1 measurement, since " + gapPorts, "1 measurement of links could not",
		},
	} {
		report := survey(t, test.text)
		expect := func(got []string, start string) {
			if len(got) != min(len(start), 1) || !strings.HasPrefix(strings.Join(got, ""), start) {
				t.Errorf("%s: got %q, want %q", name, got, start)
			}
		}
		expect(report.Inputs[0].NotJudged, test.why)
		expect(report.Caveats(), test.caveat)
		if want := name == "one pair"; report.JudgedNothing() != want {
			t.Errorf("%s: judged nothing is not %t", name, want)
		}
	}
}

// healthyRuns are of healthy machines.
var healthyRuns = []string{
	listed(h100, 8) + collective(1, 8, 470),
	ports(400, 400) + collective(2, 8, 95) + portTest("mlx5_0", 390),
	matrix(4, everywhere("NV18")) + hostTest(h100, "55.10", "55.20", "55.30", "55.40") +
		copyTest(4, everywhere("390.00")),
	matrix(4, among("NV12", "SYS", []int{0, 1}, []int{2, 3})) + devices(a100Card, 1, 2, 3, 4) +
		pairTest(4, among("270.00", "20.00", []int{0, 1}, []int{2, 3})) +
		"P2P=Enabled Latency Matrix (us)\n" + table(4, "", "1.50", everywhere("2.50")),
	memoryTest(400) + memoryTest(390),
}

func reportOf(text string) Report {
	file, err := capture.Read(strings.NewReader(text), "a")
	if err != nil {
		return Report{}
	}
	return Run([]Machine{{Name: "a", Capture: file}}, nil, nil)
}

// TestLostTextMakesNoFigureLow cuts each healthy run off near the end of each line,
// and drops each stretch of up to 6 lines.
func TestLostTextMakesNoFigureLow(t *testing.T) {
	for _, whole := range healthyRuns {
		var texts []string
		lines := strings.SplitAfter(whole, "\n")
		for start, line := range lines {
			for end := max(len(line)-8, 0); end < len(line); end++ {
				texts = append(texts, strings.Join(lines[:start], "")+line[:end])
			}
			for end := start; end <= min(start+6, len(lines)); end++ {
				texts = append(texts, strings.Join(slices.Concat(lines[:start], lines[end:]), ""))
			}
		}
		for _, text := range texts {
			for _, f := range reportOf(text).Findings {
				if f.Check == Bandwidth {
					t.Fatalf("%s, in\n%s", f.Message, text)
				}
			}
		}
	}
}

func FuzzRun(f *testing.F) {
	for _, text := range slices.Concat(healthyRuns, garble.Texts(healthyRuns, 300)) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, in := range reportOf(text).Inputs {
			if in.Compared > in.Measurements || in.Compared < in.Measurements && in.NotJudged == nil {
				t.Errorf("measurements are not accounted for: %+v", in)
			}
			for _, m := range in.Measured {
				if m.Lowest < 0 || m.Lowest > m.Median || m.Nominal < 0 {
					t.Errorf("%+v", m)
				}
			}
		}
	})
}
