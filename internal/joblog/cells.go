package joblog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxSeconds holds Unix times up to the year 2128, and refuses those in milliseconds.
	maxSeconds = 5e9
	maxJobSize = 1 << 17
)

var (
	commaGroups = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)
	pointGroups = regexp.MustCompile(`^[1-9]\d{0,2}((\.\d{3}){2,}|(\.\d{3})+,\d*)$`)
	eitherWay   = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	fraction    = regexp.MustCompile(`^\d*[.,]\d+$`)
	errNoNumber = errors.New("no number")
	dateForms   = []string{
		time.RFC3339, time.DateTime, time.DateTime + "Z07:00", "2006-01-02T15:04:05", "2006-01-02 15:04",
		time.DateTime + "-0700", "2006-01-02T15:04:05-0700", "2006/01/02 15:04:05",
		time.DateTime + " UTC", time.DateTime + "-07", "2006-01-02T15:04",
	}
	// lengthForms each match days, hours, minutes and seconds: as Slurm and Python write them, and as kubectl does.
	lengthForms = []*regexp.Regexp{
		regexp.MustCompile(`^(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`),
		regexp.MustCompile(`^(?:(\d+)d ?)?(?:(\d+)h ?)?(?:(\d+)m ?)?(?:(\d+(?:\.\d+)?)s)?$`),
	}
	// unsetWords stand for a time that has not come.
	unsetWords  = []string{"", "none", "unknown", "null", "nan", "nat", "n/a"}
	groupSpaces = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "")
)

// notation is a file's decimal mark, or zero if nothing tells it.
type notation byte

// markOf returns the decimal mark that a number must have been written with, or zero.
func markOf(cell string) notation {
	switch cell = groupSpaces.Replace(cell); {
	case eitherWay.MatchString(cell):
		return 0
	case commaGroups.MatchString(cell):
		return '.'
	case pointGroups.MatchString(cell):
		return ','
	case fraction.MatchString(cell):
		return notation(cell[strings.IndexAny(cell, ".,")])
	}
	return 0
}

// parseNumber takes the separator for a hint where the notation is unknown. A negative number is errNoNumber too.
func (h header) parseNumber(cell string) (float64, error) {
	mark := cmp.Or(markOf(cell), h.notation)
	switch cell = groupSpaces.Replace(cell); {
	case mark != 0 || !eitherWay.MatchString(cell):
	case h.separator == ',' || h.separator == '\t' && strings.Contains(cell, "."):
		mark = '.'
	case h.separator == ';' && strings.Contains(cell, ","):
		mark = ','
	default:
		return 0, errors.New("the mark could be decimal or set off thousands; save the file without digit grouping")
	}
	if eitherWay.MatchString(cell) || commaGroups.MatchString(cell) || pointGroups.MatchString(cell) {
		cell = strings.ReplaceAll(cell, map[notation]string{'.': ",", ',': "."}[mark], "")
	}
	number, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil || !(number >= 0) {
		return 0, errNoNumber
	}
	return number, nil
}

func fromSeconds(seconds float64) (time.Duration, error) {
	if seconds < 0 || seconds > maxSeconds {
		return 0, fmt.Errorf("out of range; times are seconds from 0 to %.0f", maxSeconds)
	}
	return time.Duration(math.Round(seconds*1e3)) * time.Millisecond, nil
}

func fromDate(date time.Time) (time.Duration, error) {
	return fromSeconds(float64(date.UnixMilli()) / 1e3)
}

// lookLikeDays recognises dates that a spreadsheet has turned into its count of days. These are the years 2000 to 2099.
func lookLikeDays(jobs []Job) bool {
	const first, last = 36_526 * time.Second, 73_051 * time.Second
	return slices.ContainsFunc(jobs, func(j Job) bool { return j.Submitted%time.Second != 0 }) &&
		!slices.ContainsFunc(jobs, func(j Job) bool { return j.Submitted < first || j.Submitted >= last })
}

func isUnset(cell string) bool { return slices.Contains(unsetWords, strings.ToLower(cell)) }

// parseMoment takes a date without a zone for UTC.
func (h header) parseMoment(cell string) (time.Duration, error) {
	if seconds, err := h.parseSeconds(cell); !errors.Is(err, errNoNumber) {
		return seconds, err
	}
	for _, form := range dateForms {
		if date, err := time.Parse(form, cell); err == nil {
			return fromDate(date)
		}
	}
	return 0, errors.New("use seconds from 0 up, or a date such as 2026-01-31 14:05:00")
}

func (h header) parseSeconds(cell string) (time.Duration, error) {
	seconds, err := h.parseNumber(cell)
	if err != nil {
		return 0, err
	}
	return fromSeconds(seconds)
}

func (h header) parseLength(cell string) (time.Duration, error) {
	if seconds, err := h.parseSeconds(cell); !errors.Is(err, errNoNumber) {
		return seconds, err
	}
	for _, form := range lengthForms {
		if parts := form.FindStringSubmatch(cell); parts != nil {
			var seconds float64
			for i, unit := range []float64{24 * 3600, 3600, 60, 1} {
				number, _ := strconv.ParseFloat(parts[1+i], 64) // digits, or nothing for 0
				seconds += unit * number
			}
			return fromSeconds(seconds)
		}
	}
	return 0, errors.New("use seconds from 0 up, [D-]H:MM:SS, or a form such as 2d3h")
}

func (h header) parseCount(cell string) (int, error) {
	number, err := h.parseNumber(cell)
	if number < 1 {
		number = math.Ceil(number) // a share of a GPU counts as one
	}
	if err != nil || number != math.Trunc(number) || number > maxJobSize {
		return 0, fmt.Errorf("use a whole number from 0 to %d", maxJobSize)
	}
	return int(number), nil
}
