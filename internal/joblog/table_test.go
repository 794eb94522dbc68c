package joblog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	columns = "submission_time,duration,num_gpu\n"
	clean   = columns + "0,90.5,1\n1250,3600,16\n"
)

func parse(text string, columns ...string) (Log, error) {
	named, err := ParseColumns(columns)
	if err != nil {
		return Log{}, err
	}
	return Parse([]byte(text), named)
}

func TestALogAsPeopleSaveIt(t *testing.T) {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, err := encoder.String(strings.ReplaceAll(clean, ",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	want := []Job{{0, 90500 * time.Millisecond, 1}, {1250 * time.Second, time.Hour, 16}}
	for name, text := range map[string]string{
		"clean":               clean,
		"BOM and CRLF":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 with tabs":    utf16,
		"order, case, extra":  "NUM_GPU, Name, Duration ,Submission Time\n1,\"a,\nb\",90.5,0\n16.0,caf\xe9,3600,1250",
		"semicolons":          "sep=;\nsubmission_time;duration;num_gpu\n0;90,500;1\n1.250,0;3 600;16\n",
		"thousands":           "\"submission_time\",\"duration\",\"num_gpu\"\n0,90.5,1\n\"1,250\",\"3,600.0\",16\n",
		"titles and blanks":   "Jobs by \"duration,,\n,,\n\n" + strings.ReplaceAll(clean, "\n", ",\n , ,\n"),
		"a repeated header":   columns + "0,90.5,1\n" + columns + "1250,3600,16\n",
		"dates and clocks":    columns + "1970-01-01 00:00:00,90.5,1\n1970-01-01T01:20:50+01:00,1:00:00,16\n",
		"totals":              clean + "Total,3690.5,17\n",
		"points in thousands": "submission_time;duration;num_gpu\n0;90,5;1\n1.250;3.600;16\n",
		"Acme's names":        "gpu_num,submit_time,duration\n1,1970-01-01 08:00:00+08:00,90.5\n16,1250,3600\n",
		"a start and an end": "num_gpu,creation_time,deletion_time,scheduled_time\n" +
			"1,0,100.5,10\n4,5,9,\n4,5,,6\n16,1250,5000,1400\n",
		"a start that is blank":  "start_time," + columns + ",0,90.5,1\n,5,0,4\n1300,1250,3600,16\n",
		"no GPUs, and bad times": columns + "0,90.5,1\n7,INVALID,0\n8,8,\n1250,3600,16\n",
		"a share, and a list":    columns + "1970-01-01 00:00:00 UTC,90.5,0.25\n1250,3600,\"cpu=4,gres/gpu=16\"\n",
		"a job without GPUs":     columns + "0,90.5,1\n7,7,0\n1250,3600,16\n",
	} {
		log, err := parse(text)
		if err != nil || !slices.Equal(log.Jobs, want) {
			t.Errorf("%s: got %v, %v", name, log.Jobs, err)
		}
	}
}

func TestABadLog(t *testing.T) {
	for text, want := range map[string]string{
		"":                                              "no header",
		"Title\nsubmission_time,duration\n":             "line 2: the header lacks the number of GPUs; name your",
		"submit,duration,num_gpu,Duration\n":            "two columns are named duration",
		"submission_time,duration,num_gpu\n":            "no job in it",
		"Title\n\n" + clean + "\n5,soon,1\n":            `line 7: duration is "soon"`,
		clean + "5,-1,1\n5,5,1.5\n":                     `such as 2d3h; line 5: num_gpu is "1.5"`,
		clean + "5,NaN,1\n":                             `line 4: duration is "NaN"`,
		clean + "5,Inf,1\n":                             "out of range",
		clean + "1767225600000,5,1\n":                   "out of range; times are seconds",
		"submission_time;duration;num_gpu\n5.010;1;1\n": "could be decimal or set off thousands",
		"submit,start,end,num_gpu\n1,9,8,1\n":           "line 2: end is before start",
		"when,cards,hours\n1,1,1\n":                     "name your columns with --columns submit=NAME",
		clean + "5,5\n":                                 "line 4: the row ends before num_gpu",
		clean + "5,1,500,2\n":                           "line 4: the row has 4 cells and the header 3",
		clean + "5,\"5,1\n6,6,1\n":                      "line 4: extraneous or missing \"",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRowsThatAreLeftOutAreNamed(t *testing.T) {
	log, err := parse("name," + columns + "\"a,0,9,1\nb,1,9,1\nc\",2,9,1\nd,3,9,0\nSum,6,36,3\n")
	want := []string{
		"line 6: leaving out the row of totals", "line 2: a quoted cell", "leaving out the jobs without GPUs: 1 of 2",
	}
	if err != nil || len(log.Jobs) != 1 || !slices.EqualFunc(log.Warnings, want, strings.HasPrefix) {
		t.Errorf("got %+v, %v", log, err)
	}
}

func TestASpreadsheetsDaysGetAWarning(t *testing.T) {
	for rows, warns := range map[string]bool{"46083.35,9,1\n46084,9,1\n": true, "46083.35,9,1\n5,9,1\n": false} {
		if log, err := parse(columns + rows); err != nil || strings.Contains(fmt.Sprint(log), "days") != warns {
			t.Errorf("%q: got %v, %v", rows, log, err)
		}
	}
}

func TestAColumnInAnotherUnitGetsAWarning(t *testing.T) {
	for name, warns := range map[string]bool{"Runtime (min)": true, "gpu_hours": true, "admin_seconds": false} {
		log, err := parse("submit,num_gpu,"+name+"\n0,1,5\n", "duration="+name)
		if err != nil || (log.Warnings != nil) != warns {
			t.Errorf("%s: got %v, %v", name, log, err)
		}
	}
}

func TestDurationsWithDays(t *testing.T) {
	want := 50*time.Hour + 3*time.Minute + 4*time.Second
	for _, cell := range []string{
		"2-02:03:04", "50:03:04", `"2 days, 2:03:04"`, "2 days 02:03:04.000000", "2d2h3m4s", "2d 2h 184s",
	} {
		if log, err := parse(columns + "0," + cell + ",1\n"); err != nil || log.Jobs[0].Duration != want {
			t.Errorf("%s: got %v, %v", cell, log.Jobs, err)
		}
	}
}

func TestColumnsThatTheUserNames(t *testing.T) {
	const table = "Queued at,Cards,From,To,duration\n5,2,10,70,1\n"
	for want, named := range map[string][]string{
		"[{5s 1s 2}]":         {"submit=queued at", "gpus=CARDS"},
		"[{5s 1m0s 2}]":       {"submit=Queued_at", "gpus=cards", "start=from", "end=to"},
		"[{10s 1m10s 2}]":     {"submit=from", "gpus=cards", "duration=to"},
		`header lacks "card"`: {"submit=from", "gpus=card"},
		"a start and an end":  {"submit=from", "gpus=cards", "end=to"},
		`"size=cards" is not`: {"size=cards"},
		`"gpus=" is not`:      {"gpus="},
		"gpus is given twice": {"gpus=a", "gpus=b"},
	} {
		if log, err := parse(table, named...); !strings.Contains(fmt.Sprint(log.Jobs, err), want) {
			t.Errorf("%q: got %v, %v; want %s", named, log.Jobs, err, want)
		}
	}
}
