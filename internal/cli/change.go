package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// changeFlags are the flags of a command that edits one or more workloads, and so starts their rollouts.
type changeFlags struct {
	selector, cause string
	all             bool
	dryRun          dryRunFlag
}

func (f *changeFlags) addTo(cmd *cobra.Command) {
	cmd.DisableFlagsInUseLine = true
	flags := cmd.Flags()
	flags.BoolVar(&f.all, "all", false, "Take every workload in the namespace, or of KIND")
	flags.StringVarP(&f.selector, "selector", "l", "", "Take the workloads whose labels match")
	flags.VarPF(&f.dryRun, "dry-run", "", "Only say what would change").NoOptDefVal = "true"
	completeFlag(cmd, "selector", cobra.NoFileCompletions)
	addCauseFlag(cmd, &f.cause)
}

func addCauseFlag(cmd *cobra.Command, cause *string) {
	cmd.Flags().StringVar(cause, "change-cause", "", "The `reason` to record in \"rollout history\"")
	completeFlag(cmd, "change-cause", cobra.NoFileCompletions)
}

// scopes parses KIND/NAME..., KIND NAME... or NAME..., and with -l or --all an optional KIND.
func (f *changeFlags) scopes(args []string) (scopes []view.Scope, err error) {
	errWhich := usageErrorf("name the workloads, as in runner/ci, or else give either -l or --all")
	if f.all || f.selector != "" {
		scope := view.Scope{Labels: f.selector}
		if scope.Kinds, scope.Name, err = parseKinds(args); err != nil {
			return nil, err
		}
		if scope.Name != "" || f.all && f.selector != "" {
			return nil, errWhich
		}
		return []view.Scope{scope}, checkSelector(f.selector)
	}
	if len(args) == 0 {
		return nil, errWhich
	}
	var prefix string
	if _, isKind := view.ParseKind(args[0]); isKind && len(args) > 1 {
		prefix, args = args[0]+"/", args[1:]
	}
	for _, arg := range args {
		var scope view.Scope
		if scope.Kinds, scope.Name, err = parseWorkloads([]string{prefix + arg}); err != nil {
			return nil, err
		}
		if scope.Name == "" {
			return nil, errWhich
		}
		scopes = append(scopes, scope)
	}
	return scopes, nil
}

// each finds all the workloads before it changes any. As kubectl does, it goes on after a change that fails.
func (f *changeFlags) each(ctx context.Context, a *app, args []string, change func(*rolloutTarget) error) error {
	scopes, err := f.scopes(args)
	if err != nil {
		return err
	}
	targets, err := a.rolloutTargets(ctx, scopes...)
	if err != nil {
		return err
	}
	var errs []error
	for _, t := range targets {
		if err := change(t); err != nil {
			errs = append(errs, fmt.Errorf("%s is unchanged: %w", t.Argument(), err))
		}
	}
	return errors.Join(errs...)
}

// dryRunFlag is a boolean that also takes kubectl's values.
type dryRunFlag bool

func (d *dryRunFlag) String() string   { return fmt.Sprint(bool(*d)) }
func (d *dryRunFlag) Type() string     { return "bool" }
func (d *dryRunFlag) IsBoolFlag() bool { return true }

func (d *dryRunFlag) Set(value string) error {
	switch strings.ToLower(value) {
	case "true", "client", "server":
		*d = true
	case "false", "none":
		*d = false
	default:
		return errors.New("use client, server or none, or give no value")
	}
	return nil
}

func (t *rolloutTarget) kind() kinds.Kind {
	kind, _ := kinds.Named(t.Kind)
	return kind
}

// printNextStep ends the report of an edit that starts a rollout.
func (t *rolloutTarget) printNextStep(dryRun bool) {
	if t.Paused {
		printLinef(t.ErrOut, "Warning: the rollout is paused, so no cluster changes until: %s", t.command("resume"))
	} else if !dryRun {
		printLinef(t.Out, "To follow it: %s", t.command("status"))
	}
}
