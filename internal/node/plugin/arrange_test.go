package plugin

import (
	"errors"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpu-islands/gpu-islands/internal/names"
	settings "github.com/gpu-islands/gpu-islands/internal/node/config"
	"github.com/gpu-islands/gpu-islands/internal/node/inventory"
	"github.com/gpu-islands/gpu-islands/internal/node/kubelet"
	"github.com/gpu-islands/gpu-islands/internal/node/offer"
	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// scriptedDriver gives the same answer to each request for CDI specs.
type scriptedDriver struct {
	Source
	answer offer.CDI
	err    error
	writes int
}

func (d *scriptedDriver) WriteSpecs(*offer.Offer, []inventory.Part) (offer.CDI, error) {
	d.writes++
	return d.answer, d.err
}

func TestOnlyGPUsWithACDISpecAreServed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		driver := &scriptedDriver{answer: offer.CDI{Missing: map[string]string{uuids(set(2))[0]: "no minor number"}}}
		r.source, r.offer.Settings.Lists = driver, []settings.ListStrategy{settings.CDICRI}
		want := func(wantErr bool, writes int, usable topology.Set) {
			t.Helper()
			if err := r.rearrange(r.inventoryWith()); (err != nil) != wantErr || driver.writes != writes || r.usable() != usable {
				t.Errorf("error %v, %d writes, GPUs %s usable", err, driver.writes, r.usable())
			}
		}
		want(false, 0, all) // the specs are the other plugin's until ours takes over
		if err := r.takeOver(t.Context()); err != nil {
			t.Fatal(err)
		}
		want(false, 2, all.Without(2))
		driver.err = errors.New("the disk is full")
		want(true, 3, all.Without(2))
		driver.answer, driver.err = offer.CDI{}, nil
		want(false, 4, all)
		want(false, 4, all)
	})
}

func TestAReplicaThatOnlyTheAdmissionsListingShowsIsRespected(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := r.bind("old", 0)
		r.listed[client.ObjectKeyFromObject(old)] = []kubelet.Grant{{Container: "main", Resource: names.GPUResource + names.SharedSuffix, ID: uuids(set(0))[0] + "::1"}}
		r.admit(r.bind("new", 4), all, set(4, 5, 6, 7))
		if err := r.give(set(0)); err == nil {
			t.Error("the GPU was handed out whole")
		}
		r.fail(old)
		if err := r.give(set(0)); err != nil {
			t.Error(err)
		}
	})
}
