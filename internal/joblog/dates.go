package joblog

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// dateForms leave no doubt about day and month.
	// A one-digit month, day or hour matches too, as do fractions of a second.
	dateForms = []string{
		"2006-1-2T15:04:05", "2006-1-2 15:04:05", "2006-1-2T15:04:05Z07:00", "2006-1-2 15:04:05Z07:00",
		"2006-1-2 15:04", "2006-1-2T15:04", "2006-1-2 15:04:05-0700", "2006-1-2T15:04:05-0700",
		"2006-1-2 15:04:05 -0700", "2006-1-2 15:04:05-07", "2006-1-2 15:04:05 UTC", "2006-1-2 15:04:05 -0700 MST",
		"2006-1-2 3:04:05 PM", "2006-1-2 3:04 PM", "2006/1/2 15:04:05", "2006/1/2 15:04",
		"2 Jan 2006 15:04:05", "2 Jan 2006 15:04",
	}
	// localDate matches a date that ends with the year: a number, a mark, a number, the year and the time of day.
	localDate = regexp.MustCompile(`^(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4}|\d\d),? +(.+)$`)

	errNoDate = errors.New("use seconds from 0 up, or a date such as 2026-01-31 14:05:00")
)

// dateOrder says how a date that ends with the year begins.
type dateOrder int

const (
	unknownOrder dateOrder = iota
	dayFirst
	monthFirst
)

// orderOf returns the order in which a date must have been written, if the cell shows that.
func orderOf(cell string) dateOrder {
	const months = 12
	parts := localDate.FindStringSubmatch(cell)
	if parts == nil {
		return unknownOrder
	}
	first, _ := strconv.Atoi(parts[1]) // the pattern has only digits there
	second, _ := strconv.Atoi(parts[3])
	switch {
	case first > months:
		return dayFirst
	case second > months:
		return monthFirst
	}
	return unknownOrder
}

// parseMoment reads seconds or a date. It takes a date without a zone for UTC.
func (n notation) parseMoment(cell string) (time.Duration, error) {
	if seconds, err := n.parseSeconds(cell); !errors.Is(err, errNoNumber) {
		return seconds, err
	}
	cell, err := n.withYearFirst(strings.ReplaceAll(cell, "\u202f", " "))
	if err != nil {
		return 0, err
	}
	for _, form := range dateForms {
		if date, err := time.Parse(form, cell); err == nil {
			return fromDate(date)
		}
	}
	return 0, errNoDate
}

// withYearFirst rewrites a date that ends with the year. One with dots has the day first, unless the table shows
// otherwise.
func (n notation) withYearFirst(cell string) (string, error) {
	parts := localDate.FindStringSubmatch(cell)
	if parts == nil {
		return cell, nil
	}
	hasDots := parts[2] == "."
	year := parts[4]
	switch {
	case len(year) == 2 && !hasDots: // the year could just as well come first
		return "", errNoDate
	case len(year) == 2:
		year = "20" + year
	}
	switch {
	case n.order == monthFirst:
		return fmt.Sprintf("%s-%s-%s %s", year, parts[1], parts[3], parts[5]), nil
	case n.order == dayFirst || hasDots:
		return fmt.Sprintf("%s-%s-%s %s", year, parts[3], parts[1], parts[5]), nil
	}
	return "", errors.New("the day or the month could come first; save dates as in 2026-01-31 14:05:00")
}

func fromDate(date time.Time) (time.Duration, error) {
	return fromSeconds(float64(date.UnixMilli()) / 1e3)
}
