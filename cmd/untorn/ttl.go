package main

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const ttlHelp = `

A time to live is a number with a unit, or several: 90s, 15m, 1h30m, 1.5d, 2w.
The units are ms, s, m (minutes), h, d (24 hours) and w (7 days). You can
also spell them out, as in 30min or "7 days".`

// A ttl is how long a key lives. Zero means for ever.
type ttl time.Duration

// maxTTL keeps an expiry well before the latest that a volume can store.
const maxTTL = 100 * 365 * 24 * time.Hour

func (t *ttl) register(cmd *cobra.Command, usage string) {
	cmd.Flags().Var(t, "ttl", usage+" (default: never)")
	cmd.Long += ttlHelp
}

// expiry returns when a key that is stored now expires.
func (t *ttl) expiry() time.Time {
	if *t == 0 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(*t))
}

func (*ttl) Type() string { return "duration" }

func (t *ttl) String() string {
	if *t == 0 {
		return "0" // which help leaves out
	}
	return time.Duration(*t).String()
}

var (
	ttlPart = regexp.MustCompile(`(?i)(\d+|\d*\.\d+) ?(ms|(?:second|sec|minute|min|hr|hour|day|week)s?|[smhdw]) ?`)
	ttlText = regexp.MustCompile(`^(?:` + ttlPart.String() + `)+$`)
	// ttlHours has the units that package time lacks.
	ttlHours = map[string]time.Duration{"d": 24, "w": 7 * 24}
)

func (t *ttl) Set(text string) error {
	text = strings.Join(strings.Fields(text), " ")
	if !ttlText.MatchString(text) {
		return errors.New("not a time to live: write a positive number and one of ms, s, m, h, d or w, such as 90s, 1h30m or 7d")
	}
	var sum time.Duration
	for _, part := range ttlPart.FindAllStringSubmatch(text, -1) {
		if part[2] == "M" {
			return errors.New("a capital M could mean minutes or months: write 30m or 30d")
		}
		unit, times := strings.ToLower(part[2]), time.Duration(1)
		if unit != "ms" {
			unit = unit[:1]
		}
		if hours := ttlHours[unit]; hours != 0 {
			unit, times = "h", hours
		}
		d, err := time.ParseDuration(part[1] + unit)
		if err != nil || d > (maxTTL-sum)/times {
			return errors.New("longer than 100 years: leave --ttl out for a key that never expires")
		}
		sum += d * times
	}
	if sum == 0 {
		return errors.New("the key would expire at once: leave --ttl out for a key that never expires")
	}
	*t = ttl(sum)
	return nil
}

// formatExpiry is exact, and the same in every time zone.
func formatExpiry(expires time.Time) string { return expires.UTC().Format(time.RFC3339Nano) }
