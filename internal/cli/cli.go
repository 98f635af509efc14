// Package cli is the kubectl plugin.
//
// Each command is one file, which calls register from init. A command reaches the hub through app, returns
// usageErrorf for a mistake on the command line, and leaves it to Run to print errors. To show something, a
// command passes a loader from package load and a layout from package printing to show or waitFor.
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
	groupInspect  = "look"
	groupChange   = "change"
	groupMaintain = "maintain"
	groupSetUp    = "set-up"
	groupOther    = "other"
)

var commands []func(*app) *cobra.Command

func register(command func(*app) *cobra.Command) { commands = append(commands, command) }

// app holds the streams and kubeconfig flags that all commands share.
type app struct {
	genericiooptions.IOStreams

	kube *genericclioptions.ConfigFlags
}

// Run executes one command line, and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	a := &app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(false)}
	root := a.root()
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))

	// Cobra's usage errors have no type to test for, but they all occur before a command starts.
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
	a.printError(err)
	code := exitCode(err)
	if code == exitUsage {
		if cmd.Name() == "help" {
			cmd = root
		}
		printLinef(a.ErrOut, "See %q.", cmd.CommandPath()+" --help")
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
		&cobra.Group{ID: groupInspect, Title: "See the fleet"},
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

// printLinef prints a message and a newline. It ignores write errors, which shouldn't fail a command.
func printLinef(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(foldingWriter{w}, format+"\n", args...)
}

// foldingWriter wraps lines to fit a terminal. Each write must consist of whole lines.
type foldingWriter struct{ to io.Writer }

func (p foldingWriter) Write(data []byte) (int, error) {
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
