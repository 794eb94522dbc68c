package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/placement"
	"github.com/gpu-islands/gpu-islands/internal/simulate"
)

const (
	maxMadeUpJobs = 10_000_000
	// longRun is the number of placements from which a progress bar is worth drawing.
	longRun = 500_000
)

type simulateFlags struct {
	fleet                     []string
	trace, placements, report string
	policy                    simulate.Strategy
	jobs                      int
	load                      float64
	options                   simulate.Options
}

func (a *app) simulateCommand() *cobra.Command {
	var f simulateFlags
	cmd := &cobra.Command{
		Use:   "simulate [--fleet KIND=COUNT,...] [--trace FILE.csv]",
		Short: "Replay a job log, and compare the policies with stock Kubernetes",
		Long: `Replay a job log on a fleet under each policy, and under two models of
kube-scheduler with NVIDIA's plugin. Only GPUs limit a node.`,
		Example: `  # Made-up jobs on this cluster's nodes
  kubectl islands simulate

  # Your own log (submission_time, duration, num_gpu), without a cluster
  kubectl islands simulate --fleet dgx1-v100=12,topo.txt=8 --trace jobs.csv --report report.html

  # How many leaf switches jobs of more than 8 GPUs span, and how long they wait to start whole
  kubectl islands simulate --fleet hgx-h100=140 --leaf-size 20 --gangs

  # Where each pod would go under one policy
  kubectl islands simulate --fleet two-islands=20 --policy prefer --placements pods.csv`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return f.check(cmd) },
	}
	f.addTo(cmd.Flags())
	output := addFormatFlag(cmd)
	cmd.RunE = a.run(func(cmd *cobra.Command, _ []string) error {
		kinds, err := a.readFleet(cmd.Context(), f.fleet)
		if err != nil {
			return err
		}
		fleet := simulate.NewFleet(kinds)
		doc := &simulationDoc{Nodes: len(fleet), GPUs: fleet.GPUs()}
		doc.Seed, doc.MaxWait, doc.LeafSize = f.options.Seed, f.options.MaxWait, f.options.LeafSize
		doc.HoldAfter, doc.HoldLimit, doc.Gangs = f.options.HoldAfter, f.options.HoldLimit, f.options.Gangs
		for _, kind := range kinds {
			doc.Fleet = append(doc.Fleet, kindDoc{Name: kind.Name, Nodes: kind.Count, GPUs: kind.Topology.Len()})
		}
		jobs, err := a.readJobs(f, fleet, doc)
		if err != nil {
			return err
		}
		strategies, pods := simulate.Strategies, simulate.Pods(jobs)
		if cmd.Flags().Changed("policy") {
			strategies = f.policy.WithBaselines()
		}
		f.options.Progress = a.progress(len(pods), strategies)
		doc.Jobs, doc.Pods, doc.Results = len(jobs), len(pods), simulate.Compare(fleet, pods, strategies, f.options)
		// The files come first, since a closed pipe ends the program. The figures are printed even if a file fails.
		placementsErr := writeIfNamed(f.placements, func(out io.Writer) error {
			return writePlacements(out, pods, doc.Results[slices.Index(strategies, f.policy)].Outcomes)
		})
		return errors.Join(placementsErr, writeIfNamed(f.report, doc.writeHTML), a.output(output.format, doc))
	})
	return cmd
}

func (f *simulateFlags) addTo(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.fleet, "fleet", nil,
		"nodes as `KIND=COUNT`, where KIND is a preset or a topology file (default the cluster's)")
	flags.StringVar(&f.trace, "trace", "", "job log as a CSV `file`, or - for standard input (default made-up jobs)")
	flags.IntVar(&f.jobs, "jobs", 0, "`number` of made-up jobs (default 100 for each GPU)")
	flags.Float64Var(&f.load, "load", 0.6, "`share` of the fleet's GPUs that made-up jobs ask for on average")
	flags.Uint64Var(&f.options.Seed, "seed", 1,
		"`number` that fixes the made-up jobs and the baselines' random choices")
	flags.IntVar(&f.options.LeafSize, "leaf-size", 0,
		"put each `number` nodes under one switch, group each job's pods, and count the switches that it spans")
	flags.BoolVar(&f.options.Gangs, "gangs", false, "start the pods of a job of more than 8 GPUs together")
	flags.TextVar(&f.options.MaxWait, "max-wait", names.MaxWait{},
		"`duration` after which auto pods stop waiting for a linked set (default no limit)")
	flags.TextVar(&f.options.HoldAfter, "hold-after", placement.DefaultSettings.HoldAfter,
		"`duration` after which a pod that waits for links holds GPUs, or off for no holds")
	flags.IntVar(&f.options.HoldLimit, "hold-limit", placement.DefaultSettings.HoldLimit,
		"`percent` of the GPUs that holds may leave idle, beyond the first")
	policies := convert[simulate.Strategy]([]names.Policy{names.Auto, names.Prefer, names.Require})
	flags.Var(names.OneOf(&f.policy, append(policies, simulate.Stock, simulate.Packed)...), "policy",
		"the one `policy` to set against the baselines, and to write --placements for: "+
			"auto, prefer, require, stock or packed")
	flags.StringVar(&f.placements, "placements", "", "write each pod's node, GPUs and times to a CSV `file`")
	flags.StringVar(&f.report, "report", "", "write a page with charts to an HTML `file`")
}

func (f *simulateFlags) check(cmd *cobra.Command) error {
	for _, name := range []string{"trace", "placements", "report"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	if err := names.CheckHoldLimit(f.options.HoldLimit); err != nil {
		return fmt.Errorf("--hold-limit: %w", err)
	}
	switch changed := cmd.Flags().Changed; {
	case changed("fleet") && len(f.fleet) == 0:
		return errors.New("--fleet is empty")
	case f.trace != "" && (changed("jobs") || changed("load")):
		return errors.New("--jobs and --load shape made-up jobs: leave them out with --trace")
	case changed("jobs") && (f.jobs < 1 || f.jobs > maxMadeUpJobs):
		return fmt.Errorf("--jobs is %d: use 1 to %d", f.jobs, maxMadeUpJobs)
	case f.options.LeafSize < 0:
		return fmt.Errorf("--leaf-size is %d: use 1 or more, or 0 for no leaves", f.options.LeafSize)
	case !(f.load >= 0.01 && f.load <= 10):
		return fmt.Errorf("--load is %v: use 0.01 to 10, such as 0.6 for 60%%", f.load)
	case f.report != "" && (f.report == f.placements || sameFile(f.report, f.placements)):
		return errors.New("--report and --placements name one file")
	}
	inputs := []string{f.trace}
	for _, entry := range f.fleet {
		source, _, err := parseKind(entry)
		if err != nil {
			return err
		}
		inputs = append(inputs, source)
	}
	for _, input := range inputs {
		if sameFile(input, f.placements) || sameFile(input, f.report) {
			return fmt.Errorf("%s is an input, and would be overwritten", input)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return cmp.Or(firstErr, secondErr) == nil && os.SameFile(first, second)
}

// progress returns nil unless a bar is worth drawing.
func (a *app) progress(pods int, strategies []simulate.Strategy) func(pods int) {
	total := 0
	for _, strategy := range strategies {
		total += strategy.Runs() * pods
	}
	if !a.diag.live || total < longRun {
		return nil
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(a.diag.writer), progressbar.OptionSetDescription("Replaying"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return func(pods int) { _ = bar.Add(pods) } // a bar that cannot be drawn spoils no result
}

func writeIfNamed(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(write(file), file.Close())
}

// writePlacements leaves all but the number and the arrival empty for a pod that never ran.
func writePlacements(out io.Writer, pods []simulate.Pod, outcomes []simulate.Outcome) error {
	seconds := func(d time.Duration) string { return strconv.FormatFloat(float64(d.Milliseconds())/1e3, 'f', -1, 64) }
	rows := [][]string{{"pod", "node", "gpus", "submitted", "started", "ended"}}
	for i, o := range outcomes {
		row := []string{strconv.Itoa(i), "", "", seconds(pods[i].Submitted), "", ""}
		if o.GPUs != 0 {
			row[1], row[2] = strconv.Itoa(o.Node), joinIndexes(o.GPUs.Indexes(), " ")
			row[4], row[5] = seconds(o.Started), seconds(o.Ended(pods[i]))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(out).WriteAll(rows)
}
