package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/explain"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

func (a *app) explainCommand() *cobra.Command {
	var size int
	var policy names.Policy
	cmd := &cobra.Command{
		Use:   "explain (POD | --gpus N)",
		Short: "Say where a pod can go, and why it waits",
		Long: `Give the extender's verdict on each GPU node, for a pod or for a request of N GPUs.

It also checks selectors, taints, volumes and free resources. It does not check
kube-scheduler's other filters, such as pod affinity, spreading and host ports.`,
		Example: `  # Why does this pod wait, and which pods are in its way?
  kubectl islands explain train-0 -n research

  # Where could a pod of 4 GPUs start now?
  kubectl islands explain --gpus 4 --policy require`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeName(a.podNames),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 0 && (cmd.Flags().Changed("gpus") || policy != ""):
				return errors.New("name a pod or pass --gpus and --policy, not both")
			case len(args) > 0:
				return nil
			case !cmd.Flags().Changed("gpus"):
				return errors.New("name a pod, or pass --gpus")
			}
			return checkSize(size)
		},
	}
	cmd.Flags().IntVar(&size, "gpus", 0, "`number` of GPUs that an imagined pod asks for")
	cmd.Flags().TextVar(&policy, "policy", policy,
		"that pod's `policy`: auto, require or prefer (default: the node's or the cluster's)")
	policies := convert[string]([]names.Policy{names.Auto, names.Require, names.Prefer})
	completeFlag(cmd, "policy", cobra.FixedCompletions(policies, cobra.ShellCompDirectiveNoFileComp))
	output := addFormatFlag(cmd)
	cmd.RunE = a.run(func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		api, err := a.connect()
		if err != nil {
			return err
		}
		config, warning := explain.ReadConfig(ctx, api)
		cluster, err := explain.Read(ctx, api, config, "")
		pod := explain.Imagined(size, policy)
		if err == nil && len(args) > 0 {
			pod, err = a.readPod(ctx, cluster, args[0])
		}
		if err != nil {
			return err
		}
		if warning != "" && pod.Spec.NodeName == "" {
			a.warn(warning)
		}
		return a.output(output.format, explainDoc{cluster.Explain(pod)})
	})
	return cmd
}

// readPod takes a name as kubectl prints it, "pod/NAME", or as this plugin does, "NAMESPACE/NAME".
func (a *app) readPod(ctx context.Context, cluster *explain.Cluster, name string) (*corev1.Pod, error) {
	namespace, err := a.namespace()
	if err != nil {
		return nil, err
	}
	if prefix, rest, ok := strings.Cut(name, "/"); ok {
		if name = rest; prefix != "pod" && prefix != "pods" {
			namespace = prefix
		}
	}
	return cluster.ReadPod(ctx, client.ObjectKey{Namespace: namespace, Name: name})
}
