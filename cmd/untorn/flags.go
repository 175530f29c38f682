package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn/contract"
)

// sizeHelp ends the help of every command that takes a size.
const sizeHelp = `

A size is a number of bytes, or a number with a unit: 512m, 1G, 1GiB, "1.5 gb".
Units are always powers of 1024, so 1G, 1GB and 1GiB are the same size.`

// sizeFlag adds a flag that takes a size, with *size as its default.
func sizeFlag(cmd *cobra.Command, size *int64, name, usage string) {
	cmd.Flags().Var((*sizeValue)(size), name, usage)
	if !strings.Contains(cmd.Long, sizeHelp) {
		cmd.Long += sizeHelp
	}
}

type sizeValue int64

func (*sizeValue) Type() string { return "size" }

func (v *sizeValue) String() string {
	if *v == 0 {
		return "0" // which help leaves out
	}
	return formatSize(int64(*v))
}

func (v *sizeValue) Set(text string) error {
	size, err := parseSize(text)
	*v = sizeValue(size)
	return err
}

// sizePattern is stricter than package units, which also takes "1e30" and
// "0x1p4", and lets them overflow.
var sizePattern = regexp.MustCompile(`^(\d+|\d*\.\d+) ?(?:([kmgtp])i?)?(?:b|bytes?)?$`)

func parseSize(text string) (int64, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	match := sizePattern.FindStringSubmatch(text)
	switch {
	case strings.Contains(text, ","):
		return 0, errors.New("a comma could mark decimals or thousands: write 1.5G or 1500M")
	case strings.HasPrefix(text, "+"), strings.HasPrefix(text, "-"):
		return 0, errors.New("a size has no sign: give the whole size, such as 2GiB")
	case match == nil:
		return 0, errors.New("not a size: write a number and one of K, M, G, T or P, such as 512M or 1.5GiB")
	}
	number, unit := match[1], match[2]
	if unit == "" && strings.Contains(number, ".") {
		return 0, fmt.Errorf("a fraction needs a unit, such as %sG", number)
	}
	// Package units computes in float64, which is exact up to here.
	const limit = 8 * units.PiB
	size, err := units.RAMInBytes(number + unit)
	switch {
	case err != nil || size < 0 || size >= limit:
		return 0, fmt.Errorf("too large: a size is less than %s", formatSize(limit))
	case size == 0 && strings.Trim(number, "0.") != "":
		return 0, errors.New("less than one byte")
	}
	return size, nil
}

// formatSize rounds a size for people, in a form that parseSize reads.
func formatSize(size int64) string {
	value, unit := float64(size), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	return fmt.Sprintf("%g %s", math.Round(value*10)/10, unit)
}

// assumeFlag adds --assume.
func assumeFlag(cmd *cobra.Command, assume *contract.Assumptions) {
	cmd.Flags().Var((*assumeValue)(assume), "assume",
		"guarantees that the device has but does not report: cache, atomic or cache,atomic; if wrong, a power cut can lose writes")
	completeFlag(cmd, "assume", "cache", "atomic", "cache,atomic")
}

type assumeValue contract.Assumptions

func (*assumeValue) Type() string { return "clauses" }

func (v *assumeValue) String() string {
	var clauses []string
	if v.ProtectedCache {
		clauses = append(clauses, "cache")
	}
	if v.AtomicWrites {
		clauses = append(clauses, "atomic")
	}
	return strings.Join(clauses, ",")
}

// Set takes an empty list, so that a script can pass an unset variable.
func (v *assumeValue) Set(text string) error {
	for clause := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		switch strings.ToLower(clause) {
		case "cache":
			v.ProtectedCache = true
		case "atomic":
			v.AtomicWrites = true
		default:
			return fmt.Errorf("%q cannot be assumed: use cache, atomic or cache,atomic", clause)
		}
	}
	return nil
}

// completeFlag tells the shell which words a flag takes.
func completeFlag(cmd *cobra.Command, name string, words ...string) {
	err := cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	if err != nil {
		panic(err) // the flag is missing or has been completed twice
	}
}

// argCount accepts from least to most arguments, and otherwise shows the usage.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		problem := "too few arguments"
		switch {
		case len(args) > most:
			problem = fmt.Sprintf("unexpected argument %q", args[most])
		case len(args) >= least:
			return nil
		}
		return fmt.Errorf("%s\nUsage: %s", problem, cmd.UseLine())
	}
}
