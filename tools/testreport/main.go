// Command testreport runs "go test" with its own arguments, and ends with a list of the tests that were
// skipped and the tests that failed. Plain "go test" shows a skip only among everything else that -v prints.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	cmd := exec.Command("go", append([]string{"test", "-json"}, args...)...) //nolint:noctx // "go test" has its own timeout.
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = writeReport(os.Stdout, events, slices.Contains(args, "-v"))
	return errors.Join(err, cmd.Wait())
}
