// Package cli is the kubectl plugin.
//
// A command is one file, which calls register from init. It reaches the hub through its app,
// returns usageErrorf for a mistake on the command line, and leaves printing errors to Run.
// One that shows something loads a view.Checked, and gives that to showFlags.show.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
)

// Groups of the command list in the help.
const (
	groupLook     = "look"
	groupChange   = "change"
	groupMaintain = "maintain"
	groupSetUp    = "set-up"
	groupOther    = "other"
)

var commands []func(*app) *cobra.Command

func register(command func(*app) *cobra.Command) { commands = append(commands, command) }

// app is what every command shares.
type app struct {
	genericiooptions.IOStreams

	kube *genericclioptions.ConfigFlags
}

// Run carries out one command line, and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	a := &app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(false)}
	root := a.root()
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))

	// Cobra's own errors, which have no type, all come before a command runs.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitOK
	case ctx.Err() != nil:
		return exitInterrupted
	case !started:
		err = exitError{exitUsage, err}
	}
	a.complain(err)
	code := exitCode(err)
	if code == exitUsage {
		if cmd.Name() == "help" {
			cmd = root
		}
		sayf(a.ErrOut, "See %q.", cmd.CommandPath()+" --help")
	}
	return code
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-flotilla",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl flotilla"},
		Long: `Flotilla runs one workload across many Kubernetes clusters.

Commands talk to the hub, which is kubectl's current context or --context.`,
		Example: `  # Make the current cluster a hub, and give it a spoke
  kubectl flotilla install
  kubectl flotilla join eu-1 --spoke-context eu-1

  # See what runs where, and why something doesn't
  kubectl flotilla status -A`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetUsageFunc(usage)
	root.SetHelpCommand(helpCommand())
	root.AddGroup(
		&cobra.Group{ID: groupLook, Title: "See the fleet"},
		&cobra.Group{ID: groupChange, Title: "Change workloads"},
		&cobra.Group{ID: groupMaintain, Title: "Maintain clusters"},
		&cobra.Group{ID: groupSetUp, Title: "Set it up"},
		&cobra.Group{ID: groupOther, Title: "Other commands"},
	)
	// Nothing is cached, so there is no --cache-dir.
	a.kube.CacheDir = nil
	a.kube.AddFlags(root.PersistentFlags())
	a.completeKubeFlags(root)
	for _, build := range commands {
		cmd := build(a)
		cmd.DisableFlagsInUseLine = true
		if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
		root.AddCommand(cmd)
	}
	return root
}

// sayf writes a line whose loss is no reason to fail.
func sayf(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(prose{w}, format+"\n", args...)
}

// prose takes whole lines, and folds them to fit a terminal.
type prose struct{ to io.Writer }

func (p prose) Write(data []byte) (int, error) {
	s := screen.Of(p.to)
	var lines []screen.Line
	for line := range strings.Lines(string(data)) {
		lines = append(lines, s.Fold(screen.Plain.Text(line))...)
	}
	if _, err := io.WriteString(p.to, s.Render(lines)); err != nil {
		return 0, err
	}
	return len(data), nil
}
