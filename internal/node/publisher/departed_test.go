package publisher

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/node/deviceplugin"
	"github.com/gpu-islands/gpu-islands/internal/node/ledger"
	"github.com/gpu-islands/gpu-islands/internal/node/notify"
)

func TestADepartedHolderIsPublishedUnlessThePluginObserves(t *testing.T) {
	at := time.Unix(1000, 0)
	s := twoIslands(t)
	s.Departed = []ledger.Holder{{Name: "old", GPUs: []string{uuid(4)}, GoneBy: at}}
	status := Publisher{}.status(s)
	holders := status.Holders
	if len(holders) != 2 || !holders[0].GoneBy.IsZero() || !holders[1].GoneBy.Time.Equal(at) {
		t.Errorf("the holders are %v", holders)
	}
	if status.Summary.Free != 5 {
		t.Errorf("%d GPUs are free, want 5", status.Summary.Free)
	}

	s.Observing = true
	status = Publisher{}.status(s)
	if len(status.Holders) != 1 || status.Summary.Free != 6 {
		t.Errorf("an observer publishes %v, and %d free GPUs", status.Holders, status.Summary.Free)
	}
}

func TestThePauseAfterARoundEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), pause/2)
		defer cancel()
		start := time.Now()
		Publisher{State: func() deviceplugin.State { return deviceplugin.State{} }}.Run(ctx, &notify.Signal{})
		if took := time.Since(start); took != pause/2 {
			t.Errorf("it stopped after %v", took)
		}
	})
}
