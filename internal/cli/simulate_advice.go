package cli

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpu-islands/gpu-islands/internal/names"
	"github.com/gpu-islands/gpu-islands/internal/simulate"
	"github.com/gpu-islands/gpu-islands/internal/snapshot"
)

// adviceDoc is the advice, with its words.
type adviceDoc struct {
	*simulate.Advice
	// Text has the best setting, whether waiting pays, and then what both rest on.
	Text []string `json:"text"`
}

func (d *simulationDoc) advise(advice *simulate.Advice) {
	if advice == nil {
		return
	}
	basis := "The slowdown is how much longer a pod runs without links. It is your assumption, not a measurement."
	if d.Slowdown == 0 {
		basis = "The slowdown is how much longer a pod runs without links. Pass your assumption as --slowdown PERCENT."
	}
	text := slices.Concat(bestText(advice, d.Slowdown), waitingText(advice, d.Slowdown), []string{basis})
	if advice.Jobs < d.Jobs {
		text = append(text, fmt.Sprintf("To save time, this advice is from the last %d jobs.", advice.Jobs))
	}
	d.Advice = &adviceDoc{advice, text}
}

func settingName(s simulate.Setting) string {
	switch {
	case s.MaxWait.IsSet:
		return "auto with a max-wait of " + limitText(s.MaxWait)
	case s.Policy == names.Auto:
		return "auto with its default max-wait of " + limitText(s.MaxWait)
	}
	return string(s.Policy)
}

// limitText returns the limit that a value of defaultMaxWait stands for, with 1h for 1h0m0s.
func limitText(maxWait names.MaxWait) string {
	settings := snapshot.Settings{MaxWait: maxWait}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(settings.DefaultLimit().String())
}

// defaultWaiting is what the advice sets against prefer.
func defaultWaiting() string { return "for links for up to " + limitText(names.MaxWait{}) }

func bestText(a *simulate.Advice, assumed float64) []string {
	best := fmt.Sprintf("At your assumed slowdown of %v%%, jobs end soonest under %s. ", assumed, settingName(a.Best))
	switch {
	case assumed == 0: // that is no ground for a change
		best = fmt.Sprintf("If links made no pod faster, jobs would end soonest under %s.", settingName(a.Best))
	case a.Best.MaxWait.IsSet:
		best += "Set the chart's defaultMaxWait=" + limitText(a.Best.MaxWait) + "."
	case a.Best.Policy == names.Auto:
		best += "That is the chart's default."
	default:
		best += "Set the chart's defaultPolicy=" + string(a.Best.Policy) + "."
	}
	return []string{best, fmt.Sprintf("A job then ends %s after its submission on average, against %s under stock.",
		minutes(a.Best.Seconds), minutes(a.StockSeconds))}
}

// waitingText speaks of the user's slowdown, if there is one, and then of all.
func waitingText(a *simulate.Advice, assumed float64) (lines []string) {
	at := func(slowdown float64) int {
		return slices.IndexFunc(a.Steps, func(s simulate.Step) bool { return s.Slowdown == slowdown })
	}
	subject := "Waiting " + defaultWaiting() + " "
	if gain := a.Steps[at(assumed)].Gain(); assumed > 0 {
		verdict := "costs nothing: jobs end as soon as under prefer."
		if gain > 0 {
			verdict = "pays: jobs end " + minutes(gain) + " sooner than under prefer."
		} else if gain < 0 {
			verdict = "does not pay: jobs end " + minutes(-gain) + " later than under prefer."
		}
		lines = []string{fmt.Sprintf("At %v%%, waiting %s %s", assumed, defaultWaiting(), verdict)}
		subject = "It "
	}
	var verdict string
	switch highest := a.Steps[len(a.Steps)-1].Slowdown; {
	case a.Waiting == simulate.Free:
		verdict = fmt.Sprintf("costs nothing at any slowdown that was tried, up to %v%%.", highest)
	case a.Waiting == simulate.Costs:
		verdict = fmt.Sprintf("does not pay at any slowdown that was tried, up to %v%%.", highest)
	case a.Waiting == simulate.Unclear:
		verdict = "does not pay reliably: it gains at some slowdowns, and loses at higher ones."
	case *a.PaysFrom == 0:
		verdict = "pays even with no slowdown."
	default:
		below, there := a.Steps[at(*a.PaysFrom)-1], "costs nothing"
		if below.Gain() < 0 {
			there = "does not pay"
		}
		verdict = fmt.Sprintf("%s at a slowdown of %v%%, and pays from %v%%.", there, below.Slowdown, *a.PaysFrom)
	}
	return append(lines, subject+verdict)
}

func gainText(s simulate.Step) string {
	switch amount := minutes(math.Abs(s.Gain())); {
	case s.Gain() > 0:
		return "gains " + amount
	case s.Gain() < 0:
		return "loses " + amount
	}
	return "ties"
}

// steps is a table with its heading first.
func (d *adviceDoc) steps() [][]string {
	rows := [][]string{{"Slowdown", "Time to end, prefer", "Time to end, auto", "Waiting"}}
	for _, s := range d.Steps {
		slowdown := fmt.Sprintf("%v%%", s.Slowdown)
		rows = append(rows, []string{slowdown, minutes(s.PreferSeconds), minutes(s.AutoSeconds), gainText(s)})
	}
	return rows
}

// settings is a table with its heading first.
func (d *adviceDoc) settings() [][]string {
	rows := [][]string{{"Setting", "Time to end"}}
	for _, s := range d.Settings {
		rows = append(rows, []string{settingName(s), minutes(s.Seconds)})
	}
	return append(rows, []string{"stock (model)", minutes(d.StockSeconds)})
}
