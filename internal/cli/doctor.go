package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpu-islands/gpu-islands/internal/doctor"
)

// errFaults ends a survey that has printed a fault.
var errFaults = errors.New("faults were found")

func (a *app) doctorCommand() *cobra.Command {
	var sources, skipped []string
	checks := make([]string, len(doctor.Checks))
	for i, check := range doctor.Checks {
		checks[i] = string(check)
	}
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
	cmd.Flags().StringArrayVarP(&sources, "filename", "f", nil, "a `file`, - for standard input, or a preset's name; may be repeated")
	completeFlag(cmd, "filename", completeSource)
	cmd.Flags().StringSliceVar(&skipped, "skip", nil, "`checks` to leave out: "+strings.Join(checks, ", "))
	completeFlag(cmd, "skip", cobra.FixedCompletions(checks, cobra.ShellCompDirectiveNoFileComp))
	output := addFormatFlag(cmd)
	cmd.RunE = a.run(func(cmd *cobra.Command, _ []string) error {
		machines, err := a.readMachines(sources)
		var findings []doctor.Finding
		if len(sources) == 0 {
			machines, findings, err = a.surveyCluster(cmd.Context())
		}
		if err != nil {
			return err
		}
		doc := &doctorDoc{Machines: len(machines), Findings: []doctor.Finding{}}
		for _, finding := range append(findings, doctor.Machines(machines)...) {
			if !slices.Contains(skipped, string(finding.Check)) {
				doc.Findings = append(doc.Findings, finding)
			}
		}
		doctor.Sort(doc.Findings)
		doc.Faults = doc.count(doctor.Fault)
		if err := a.output(output.format, doc); err != nil || doc.Faults == 0 {
			return err
		}
		return errFaults
	})
	return cmd
}

func (a *app) readMachines(sources []string) (machines []doctor.Machine, err error) {
	var withMatrix []int
	for i, source := range sources {
		file, name, err := a.readCapture(source)
		if err := cmp.Or(err, file.Damage); err != nil {
			return nil, err
		}
		a.warn(file.Warnings...)
		if machines = append(machines, doctor.Machine{Name: name, Capture: file}); file.Topology != nil {
			withMatrix = append(withMatrix, i)
		}
	}
	if len(withMatrix) != 1 {
		return machines, nil
	}
	one := machines[withMatrix[0]]
	for _, m := range machines {
		if m.Topology == nil && err == nil {
			one.Capture, err = one.With(m.Capture)
		}
	}
	return []doctor.Machine{one}, err
}

// doctorDoc is a survey's findings, the worst first.
type doctorDoc struct {
	Machines int              `json:"machines"`
	Faults   int              `json:"faults"`
	Findings []doctor.Finding `json:"findings"`
}

var severityTones = map[doctor.Severity]tone{doctor.Fault: bad, doctor.Warning: caution, doctor.Note: faint}

func (d *doctorDoc) count(severity doctor.Severity) (findings int) {
	for _, f := range d.Findings {
		if f.Severity == severity {
			findings++
		}
	}
	return findings
}

func (d *doctorDoc) print(out *terminal, _ bool) {
	for _, f := range d.Findings {
		if f.Node != "" {
			f.Message = f.Node + ": " + f.Message
		}
		out.line(styled(severityTones[f.Severity], string(f.Severity)+": "), plain(f.Message), styled(faint, " ["+string(f.Check)+"]"))
		out.line(plain("  " + f.Remedy))
		out.line()
	}
	var totals []string
	for _, severity := range doctor.Severities {
		totals = append(totals, count(d.count(severity), string(severity)))
	}
	out.line(plain(count(d.Machines, "machine") + ": " + strings.Join(totals, ", ") + "."))
}
