package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const module = "github.com/flotilla-fleet/flotilla/"

// event is one line of "go test -json". See "go doc cmd/test2json".
type event struct {
	Action, Package, Test, Output string
}

// testID names a test, or a whole package if test is empty.
type testID struct{ pkg, test string }

func (id testID) String() string {
	return strings.TrimSpace(strings.TrimPrefix(id.pkg, module) + " " + id.test)
}

// logPosition starts each message that a test logs.
var logPosition = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: `)

type report struct {
	out     io.Writer
	verbose bool
	// output is what each unfinished test and package has printed.
	output map[testID]string
	// skipped lists the tests by the reason that they gave.
	skipped map[string][]string
	failed  []string
	passed  int
}

// writeReport prints a line for each package and the output of each failure as they come, and then the summary.
func writeReport(out io.Writer, events io.Reader, verbose bool) error {
	r := &report{out: out, verbose: verbose, output: map[testID]string{}, skipped: map[string][]string{}}
	for lines := bufio.NewReader(events); ; {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) == nil {
			r.add(e)
		} else {
			fmt.Fprintf(out, "%s", line)
		}
		if errors.Is(err, io.EOF) {
			r.summarize()
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *report) add(e event) {
	id := testID{e.Package, e.Test}
	switch e.Action {
	case "build-output":
		fmt.Fprint(r.out, e.Output)
	case "output":
		if r.verbose {
			fmt.Fprint(r.out, e.Output)
		}
		if !strings.HasPrefix(e.Output, "=== ") {
			r.output[id] += e.Output
		}
	case "pass", "skip", "fail":
		if e.Test == "" {
			r.endPackage(id, e.Action)
		} else {
			r.endTest(id, e.Action)
		}
		delete(r.output, id)
	}
}

func (r *report) endTest(id testID, action string) {
	switch action {
	case "pass":
		r.passed++
	case "skip":
		messages := logPosition.Split(r.output[id], -1)
		var reason string
		if len(messages) > 1 {
			reason, _, _ = strings.Cut(messages[len(messages)-1], "\n")
		}
		reason = cmp.Or(reason, "No reason given")
		r.skipped[reason] = append(r.skipped[reason], id.String())
	case "fail":
		r.failed = append(r.failed, id.String())
		r.print(r.output[id])
	}
}

// endPackage ignores a skip, which means that the package has no tests.
func (r *report) endPackage(id testID, action string) {
	switch action {
	case "pass":
		lines := slices.Collect(strings.Lines(r.output[id]))
		r.print(strings.Join(lines[max(0, len(lines)-1):], ""))
	case "fail":
		// A crash or a timeout leaves tests unfinished, and the cause in the output of one of them.
		for other, output := range r.output {
			if other.pkg == id.pkg && other != id {
				r.print(other.test + " did not finish:\n" + output)
			}
		}
		r.failed = append(r.failed, id.String())
		r.print(r.output[id])
	}
}

func (r *report) print(output string) {
	if !r.verbose {
		fmt.Fprint(r.out, output)
	}
}

func (r *report) summarize() {
	var skips int
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		skips += len(r.skipped[reason])
		r.list("Left out. "+reason, r.skipped[reason])
	}
	fmt.Fprintf(r.out, "\n%d tests and subtests passed, and %d were left out.\n", r.passed, skips)
	if len(r.failed) > 0 {
		r.list("FAILED", r.failed)
	}
}

func (r *report) list(title string, names []string) {
	slices.Sort(names)
	fmt.Fprintf(r.out, "\n%s\n    %s\n", title, strings.Join(names, "\n    "))
}
