// Package e2e installs the chart with helm on a cluster of real kubelets and containerd, and
// checks what real containers receive. The GPUs come from topology files.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/gpu-islands/gpu-islands/test/lab"
)

// dirVariable is set for the copy of the test binary that runs inside the cluster's namespaces.
const dirVariable = "GPU_ISLANDS_E2E_DIR"

var tools = append([]string{
	"kube-controller-manager", "kubelet", "old-kubelet", "containerd", "containerd-shim-runc-v2",
	"ctr", "runc", "busybox", "bridge", "host-local", "loopback",
}, lab.Tools...)

func TestMain(m *testing.M) {
	var err error
	switch dir := os.Getenv(dirVariable); {
	case dir != "":
		err = runInside(m, dir)
	case os.Geteuid() == 0:
		err = runOutside()
	case os.Getenv("CI") != "":
		err = errors.New("the tests on real kubelets need root, and CI must not skip them")
	default:
		fmt.Println("SKIPPED: the tests on real kubelets need root. To run them: sudo env PATH=\"$PATH\" make test")
	}
	if err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

// runOutside runs the tests in new network, mount and PID namespaces. Nothing that they start can
// be reached from the host, and all of it ends with them.
func runOutside() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "gpu-islands-e2e-")
	if err != nil {
		return err
	}
	if _, err := lab.Prepare(ctx, filepath.Join(dir, "bin"), tools...); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	inside := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	inside.Env = append(os.Environ(), dirVariable+"="+dir)
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS,
	}
	err = inside.Run()

	// Cgroups are the one thing that outlives the namespaces.
	cleanupErr := lab.Until(context.WithoutCancel(ctx), func() error { return removeCgroups(filepath.Base(dir)) })
	if err != nil && ctx.Err() == nil {
		return errors.Join(fmt.Errorf("%w; the logs are in %s", err, dir), cleanupErr)
	}
	return errors.Join(err, cleanupErr, os.RemoveAll(dir))
}

// cgroupTrees returns the one tree of cgroup v2, or each tree of v1.
func cgroupTrees() []string {
	const top = "/sys/fs/cgroup"
	if _, err := os.Stat(filepath.Join(top, "cgroup.controllers")); err == nil {
		return []string{top}
	}
	trees, _ := filepath.Glob(top + "/*/cgroup.procs") // the pattern is well formed
	for i := range trees {
		trees[i] = filepath.Dir(trees[i])
	}
	return trees
}

func removeCgroups(prefix string) (err error) {
	for _, tree := range cgroupTrees() {
		roots, _ := filepath.Glob(filepath.Join(tree, prefix+"-*"))
		var groups []string
		for _, root := range roots {
			err = errors.Join(err, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					groups = append(groups, path)
				}
				return err
			}))
		}
		for _, group := range slices.Backward(groups) {
			err = errors.Join(err, os.Remove(group))
		}
	}
	return err
}

func runInside(m *testing.M, dir string) error {
	if err := startCluster(context.Background(), dir); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}
