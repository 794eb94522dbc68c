package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// RunSuite runs a package's tests on a cluster for which kube-controller-manager and the add-ons are at hand.
// install starts what the tests need in it. If a test fails, the logs stay and the error says where.
func RunSuite(m *testing.M, options Options, install func(context.Context, *Cluster) error) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "gpu-islands-test-")
	if err != nil {
		return err
	}
	programs, err := Prepare(ctx, filepath.Join(dir, "bin"), append(Tools, "kube-controller-manager")...)
	if err == nil {
		err = programs.BuildAddOns(ctx)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	cluster, err := Start(ctx, programs, dir, options)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	err = install(ctx, cluster)
	if err == nil && m.Run() != 0 {
		err = errors.New("a test has failed")
	}
	cluster.Stop()
	err = errors.Join(err, cluster.Races())
	if err != nil {
		return fmt.Errorf("%w; the logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}
