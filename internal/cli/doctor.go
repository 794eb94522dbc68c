package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"

	"github.com/gpu-islands/gpu-islands/internal/daemon"
	"github.com/gpu-islands/gpu-islands/internal/describe"
	"github.com/gpu-islands/gpu-islands/internal/doctor"
)

// errFaults ends a run of doctor that has printed a fault.
var errFaults = errors.New("faults were found")

func (a *app) doctorCommand() *cobra.Command {
	var sources, skipped []string
	checks := convert[string](doctor.Checks)
	cmd := &cobra.Command{
		Use:   "doctor [-f FILE]...",
		Short: "Find what would slow training, and say what to do",
		Long: `Survey the cluster's GPU nodes, or machines from their files.

A file holds the output of "nvidia-smi topo -m", "nvidia-smi nvlink -s" or
ibstatus, or of several. If only one file has a matrix, all are of one machine.

The exit status is 3 if there is a fault. Warnings and notes leave it at 0.`,
		Example: `  # The whole cluster
  kubectl islands doctor

  # This machine
  { nvidia-smi topo -m; nvidia-smi nvlink -s; ibstatus; } | kubectl islands doctor -f -

  # For a script, where some ports have no cable
  kubectl islands doctor --skip port-down -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(*cobra.Command, []string) error {
			for _, check := range skipped {
				if !slices.Contains(checks, check) {
					return fmt.Errorf("--skip has %.40q: use %s", check, strings.Join(checks, ", "))
				}
			}
			if slices.Contains(sources, "") {
				return errors.New("the name is empty")
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&sources, "filename", "f", nil,
		"a `file`, - for standard input, or a preset's name; may be repeated")
	completeFlag(cmd, "filename", completeSource)
	cmd.Flags().StringSliceVar(&skipped, "skip", nil, "`checks` to leave out: "+strings.Join(checks, ", "))
	completeFlag(cmd, "skip", cobra.FixedCompletions(checks, cobra.ShellCompDirectiveNoFileComp))
	output := addFormatFlag(cmd)
	cmd.RunE = a.run(func(cmd *cobra.Command, _ []string) error {
		machines, err := a.readMachines(sources)
		var findings []doctor.Finding
		if len(sources) == 0 {
			machines, findings, err = a.readClusterForDoctor(cmd.Context())
		}
		if err != nil {
			return err
		}
		report := doctor.Run(machines, findings, convert[doctor.Check](skipped))
		if err := a.output(output.format, doctorDoc{report}); err != nil || report.Faults == 0 {
			return err
		}
		return errFaults
	})
	return cmd
}

func (a *app) readClusterForDoctor(ctx context.Context) ([]doctor.Machine, []doctor.Finding, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, nil, err
	}
	api, apiErr := daemon.NewClient(config)
	server, serverErr := discovery.NewDiscoveryClientForConfig(config)
	if err := cmp.Or(apiErr, serverErr); err != nil {
		return nil, nil, err
	}
	return doctor.ReadCluster(ctx, api, server)
}

func (a *app) readMachines(sources []string) (files []doctor.Machine, err error) {
	for _, source := range sources {
		file, name, err := a.readCapture(source)
		if err := cmp.Or(err, file.Damage); err != nil {
			return nil, err
		}
		a.warn(file.Warnings...)
		files = append(files, doctor.Machine{Name: name, Capture: file})
	}
	return doctor.Merge(files)
}

type doctorDoc struct{ doctor.Report }

var severityTones = map[doctor.Severity]tone{doctor.Fault: bad, doctor.Warning: caution, doctor.Note: faint}

func (d doctorDoc) print(out *terminal, _ bool) {
	for _, f := range d.Findings {
		if f.Node != "" {
			f.Message = f.Node + ": " + f.Message
		}
		severity := styled(severityTones[f.Severity], string(f.Severity)+": ")
		out.line(severity, plain(f.Message), styled(faint, " ["+string(f.Check)+"]"))
		out.line(plain("  " + f.Remedy))
		out.line()
	}
	var totals []string
	for _, severity := range doctor.Severities {
		totals = append(totals, describe.Count(d.Count(severity), string(severity)))
	}
	out.line(plain(describe.Count(d.Machines, "machine") + ": " + strings.Join(totals, ", ") + "."))
}
