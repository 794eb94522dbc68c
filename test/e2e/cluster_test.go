package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/test/lab"
)

// Addresses from the ranges for documentation. They exist only in the cluster's own network namespace.
const (
	// The kubelet refuses a loopback address for its node.
	hostAddress = "192.0.2.1"
	// With the API server's Service address on the host itself, pods reach it without kube-proxy.
	serviceRange   = "198.51.100.0/24"
	serviceAddress = "198.51.100.1"
)

var (
	cluster          *lab.Cluster
	kubectl          func(testing.TB, ...string) string
	defaultScheduler *lab.Process
	// The chart's plugin runs on first and second, and second has the oldest kubelet that is supported.
	// other is left for tests to run their own plugin on, and has two NUMA nodes.
	first, second, other *node
)

func startCluster(ctx context.Context, dir string) error {
	root, err := lab.Root()
	if err != nil {
		return err
	}
	programs := lab.ProgramsAt(root, filepath.Join(dir, "bin"))
	if err := isolate(ctx, programs); err != nil {
		return err
	}
	cluster, err = lab.Start(ctx, programs, dir, lab.Options{Address: serviceAddress + ":443", Flags: []string{
		"--advertise-address=" + hostAddress, "--service-cluster-ip-range=" + serviceRange,
		"--kubelet-preferred-address-types=InternalIP",
		"--enable-aggregator-routing", // without kube-proxy, the API server has to call the webhook's pods themselves
		lab.DRAGates,
	}})
	if err != nil {
		return err
	}
	kubectl = cluster.MustKubectl
	images := filepath.Join(dir, "images.tar")
	defaultScheduler, err = cluster.Start("default-scheduler", cluster.Tool("kube-scheduler"),
		"--kubeconfig="+cluster.Kubeconfig, "--leader-elect=false", "--secure-port=0")
	if err := errors.Join(err, cluster.StartControllers(lab.DRAGates), writeImages(ctx, images)); err != nil {
		return err
	}
	first, second, other = newNode(1), newNode(2), newNode(3)
	second.program, first.flags = "old-kubelet", []string{lab.DRAGates}
	first.labels, second.labels = names.EnabledLabel+"=true", names.EnabledLabel+"=true"
	var nodes errgroup.Group
	for _, n := range []*node{first, second, other} {
		nodes.Go(func() error { return n.start(ctx, images) })
	}
	if err := nodes.Wait(); err != nil {
		return err
	}
	_, err = helm(ctx, "package", cluster.Chart(), "--version=1.0.0", "--app-version=1.0.0", "--destination="+dir)
	if err != nil {
		return err
	}
	_, err = install(ctx)
	return errors.Join(err, rolledOut(ctx, "daemonset/gpu-islands-plugin"), cluster.AwaitRouting(ctx, "default", true))
}

// isolate sets up the fresh namespaces, and hides the host's folders that the cluster writes to.
func isolate(ctx context.Context, programs lab.Programs) error {
	err := syscall.Mount("proc", "/proc", "proc", 0, "")
	for _, dir := range []string{"/run", "/var/lib", "/var/log"} {
		err = errors.Join(err, syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	// The kubelet sets these for the whole machine, so it gets copies.
	for _, setting := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		if value, readErr := os.ReadFile("/proc/sys/" + setting); readErr == nil {
			decoy := "/run/" + filepath.Base(setting)
			err = errors.Join(err, os.WriteFile(decoy, value, 0o600))
			err = errors.Join(err, syscall.Mount(decoy, "/proc/sys/"+setting, "", syscall.MS_BIND, ""))
		}
	}
	for _, args := range [][]string{
		{"ip", "link", "set", "lo", "up"},
		{"ip", "address", "add", hostAddress + "/32", "dev", "lo"},
		{"ip", "address", "add", serviceAddress + "/32", "dev", "lo"},
	} {
		_, ipErr := lab.Output(ctx, programs.Tool("busybox"), args...)
		err = errors.Join(err, ipErr)
	}
	// containerd finds its shim and runc on PATH.
	return errors.Join(err, os.Mkdir(kubeletDir, 0o750), os.Setenv("PATH", programs.Tools+":"+os.Getenv("PATH")))
}

func helm(ctx context.Context, args ...string) (string, error) {
	args = append(args, "--kubeconfig", cluster.Kubeconfig, "--namespace", lab.Namespace)
	return lab.Output(ctx, cluster.Tool("helm"), args...)
}

func packagedChart() string { return filepath.Join(cluster.Dir, "gpu-islands-1.0.0.tgz") }

// install follows the steps of the documentation, and returns what helm prints.
func install(ctx context.Context, flags ...string) (string, error) {
	return helm(ctx, append([]string{
		"upgrade", "--install", "gpu-islands", packagedChart(), "--create-namespace", "--wait", "--timeout=90s",
		"--set", "extender.moveAfter=2s",
		"--set", "imagePullPolicy=Never,plugin.topologyFile=" + filepath.Join(kubeletDir, topologyFile),
		"--set", "plugin.image.repository=" + pluginImage,
		"--set", "extender.image.repository=" + extenderImage,
		"--set", "scheduler.image.repository=" + schedulerImage,
		"--set-json",
		`webhook.objectSelector={"matchExpressions":[{"key":"` + lab.UnroutedLabel + `","operator":"DoesNotExist"}]}`,
	}, flags...)...)
}

func rolledOut(ctx context.Context, workload string) error {
	_, err := cluster.Kubectl(ctx, "--namespace", lab.Namespace, "rollout", "status", workload, "--timeout=90s")
	if err != nil {
		state, _ := cluster.Kubectl(ctx, "--namespace", lab.Namespace, "get", "pods,events")
		return fmt.Errorf("%w\n%s", err, state)
	}
	return nil
}
