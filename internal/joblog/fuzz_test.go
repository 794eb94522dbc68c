package joblog

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// sampleLogs has one of each format.
func sampleLogs(t testing.TB) []string {
	return []string{
		clean,
		"Title\nname;submit;start;end;gpu_num;workers;state\n\"a;\nb\";14.03.2026 08:00;1773475300,5;;2;3;Running\n",
		"time_submit,time_start,time_end,tres_alloc\n5,10,70,\"1=20,4=2,1005=4\"\n",
		sacct("%s|", "\n", accounting[0]...),
		"JobID|JobName|Submit|Eligible|Elapsed|AllocTRES|SubmitLine\n1|a|b|5|6|00:09|gres/gpu=2,node=2|a &&\nb\n",
		aligned(20, "JobID", "Submit", "Elapsed", "ReqTRES"),
		list(t, pod(1, 2, corev1.PodSucceeded, endedAt(31)), pod(2, 8, corev1.PodRunning, running)),
		`[{"submitted_time": "5", "attempts": [{"start_time": "6", "end_time": "9", "detail": [{"gpus": ["a"]}]}]}]`,
	}
}

// checkRead fails the test if a log is read as jobs that cannot be replayed.
func checkRead(t *testing.T, text, named string) {
	log, err := parse(text, strings.Fields(named)...)
	if err == nil && len(log.Jobs) == 0 {
		t.Errorf("%q has no jobs, and no error", text)
	}
	for _, job := range log.Jobs {
		hasShape := job.GPUs > 0 && job.GPUs <= maxJobSize && job.Parts >= 0
		if !hasShape || !isInRange(job.Submitted) || !isInRange(job.Duration) {
			t.Errorf("%q has the job %+v", text, job)
		}
	}
}

func isInRange(d time.Duration) bool { return d >= 0 && d <= maxTime }

func FuzzRead(f *testing.F) {
	for _, text := range sampleLogs(f) {
		f.Add(text, "")
	}
	f.Add(sampleLogs(f)[2], "gpus=tres_alloc:1005 submit=time_submit nodes=none")
	f.Add("a,b,c,d\n1,2,3,4\n", "submit=a gpus=b duration=c pods=d")
	f.Fuzz(checkRead)
}

// checkCell fails the test if a cell is read as a value out of range, or as another once that is written plainly.
func checkCell(t *testing.T, cell string, style byte) {
	n := notation{separator: rune(separators[style%4]), mark: "\x00.,"[style/4%3], order: dateOrder(style / 12 % 3)}
	if at, err := n.parseMoment(cell); err == nil {
		again, err := n.parseMoment(time.Unix(0, int64(at)).UTC().Format(time.RFC3339Nano))
		if !isInRange(at) || again != at {
			t.Errorf("%q is the time %v, and that %v, %v", cell, at, again, err)
		}
	}
	if length, err := n.parseLength(cell); err == nil && !isInRange(length) {
		t.Errorf("%q is the length %v", cell, length)
	}
	if count, err := n.parseCount(cell); err == nil && (count < 0 || count > maxJobSize) {
		t.Errorf("%q is the count %d", cell, count)
	}
	a, err := n.parseResources(cell, "1001")
	if err == nil && (min(a.gpus, a.nodes) < 0 || max(a.gpus, a.nodes) > maxJobSize) {
		t.Errorf("%q is the allocation %+v", cell, a)
	}
}

var sampleCells = []string{
	"1.250,5", "3,600.0", "2026-01-31T14:05:00+01:00", "3/14/2026 8:00 PM", "02.03.26 09:15", "2-03:04:05",
	"2 days, 3:04:05.5", "2d3h", "cpu=8,gres/gpu:a100=4,gres/gpu=4,node=2", "gpu:1g.10gb:2", "1=20,4=1,1001=2",
}

func FuzzCell(f *testing.F) {
	for i, cell := range sampleCells {
		f.Add(cell, byte(5*i))
	}
	f.Fuzz(checkCell)
}

// damaged returns a text with a few pieces cut out, repeated or put in.
func damaged(text string, random *rand.Rand) string {
	pieces := []string{"|", ",", ";", "\"", "\n", "\t", " ", "-", "0", "9", "99999", ".", ":", "=", "+", "None"}
	for range 1 + random.IntN(4) {
		from := random.IntN(len(text) + 1)
		to := min(from+random.IntN(12), len(text))
		middles := []string{"", text[from:to] + text[from:to], pieces[random.IntN(len(pieces))] + text[from:to]}
		text = text[:from] + middles[random.IntN(len(middles))] + text[to:]
	}
	return text
}

func TestDamagedInput(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, text := range slices.Repeat(sampleLogs(t), 300) {
		checkRead(t, damaged(text, random), "")
	}
	for _, cell := range slices.Repeat(sampleCells, 300) {
		checkCell(t, damaged(cell, random), byte(random.Uint32()))
	}
}
