package joblog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// phillyJob is an entry of cluster_job_log in Microsoft's Philly traces.
type phillyJob struct {
	Submitted string `json:"submitted_time"`
	Attempts  []struct {
		Start   string `json:"start_time"`
		End     string `json:"end_time"`
		Servers []struct {
			GPUs []string `json:"gpus"`
		} `json:"detail"`
	} `json:"attempts"`
}

func readPhilly(text string, columns Columns, into *tally) error {
	var entries []phillyJob
	if err := json.Unmarshal([]byte(text), &entries); err != nil {
		return jsonError(text, err)
	}
	if len(entries) > 0 && entries[0].Attempts == nil {
		return errUnknownJSON
	}
	for i, entry := range entries {
		job, err := entry.job()
		into.add("entry", i+1, job, err)
	}
	return columns.checkUnused()
}

// job has the GPUs of the first attempt that started, for as long as all of them ran.
func (e phillyJob) job() (job Job, err error) {
	moment := func(text string) time.Duration {
		at, parseErr := header{}.parseMoment(text)
		if parseErr != nil {
			err = cmp.Or(err, fmt.Errorf("a time is %.30q: %w", text, parseErr))
		}
		return at
	}
	job.Submitted = moment(e.Submitted)
	started, seconds := false, 0.0
	for _, attempt := range e.Attempts {
		if isUnset(attempt.Start) {
			continue
		}
		if isUnset(attempt.End) {
			return job, errNoEnd
		}
		length := moment(attempt.End) - moment(attempt.Start)
		if length < 0 {
			err = cmp.Or(err, errors.New("an attempt ends before it starts"))
		}
		seconds += length.Seconds()
		for _, server := range attempt.Servers {
			if !started {
				job.GPUs += len(server.GPUs)
			}
		}
		started = true
	}
	if !started {
		return job, errNeverStarted
	}
	length, lengthErr := fromSeconds(seconds)
	job.Duration = length
	return job, cmp.Or(err, lengthErr)
}
