package simulate

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpu-islands/gpu-islands/internal/joblog"
	"github.com/gpu-islands/gpu-islands/internal/names"
)

func TestAMoveStartsAPodAndCostsItsVictimTime(t *testing.T) {
	// One long pod is left on each island.
	pods := podsOf(t, []joblog.Job{job(0, 9000, 1), job(0, 5, 3), job(0, 9000, 2), job(10, 50, 4)})
	for movable, want := range map[int]string{0: "2h30m0s 2h30m0s 0", 1: "5m10s 2h35m0s 1"} {
		options := Options{Movable: movable, MoveAfter: names.Delay{Wait: 5 * time.Minute}, MaxWait: patient}
		r := Compare(fleetOf(1, "two-islands"), pods, []Strategy{"auto"}, options)[0]
		if got := fmt.Sprint(r.Outcomes[3].Started, r.Outcomes[0].Ended, r.Moves); got != want {
			t.Errorf("with %d movable, got %s, want %s", movable, got, want)
		}
	}
}

func TestAPodThatIsMovedToLinksSpeedsUp(t *testing.T) {
	pods := podsOf(t, []joblog.Job{job(0, 1000, 3), job(0, 9000, 3), job(0, 2000, 2)})
	options := Options{Strategy: "prefer", Movable: 2, Slowdown: 100}
	// It has done a quarter of its work when an island comes free.
	if got := Replay(fleetOf(1, "two-islands"), pods, options)[2]; got.Ended.Seconds() != 1000+300+1500 {
		t.Errorf("got %+v", got)
	}
}
