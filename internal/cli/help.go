package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

const helpWidth = 80

func init() { register(optionsCommand) }

// usage puts the examples first, and leaves kubectl's twenty flags to the options command.
func usage(cmd *cobra.Command) error {
	var sections []string
	add := func(title, body string) {
		if body = strings.TrimRight(body, "\n"); body != "" {
			sections = append(sections, title+":\n"+body)
		}
	}
	add("Examples", cmd.Example)
	if cmd.HasAvailableSubCommands() {
		for _, group := range cmd.Groups() {
			add(group.Title, commandList(cmd, group.ID))
		}
		add("Commands", commandList(cmd, ""))
		add("Usage", "  "+cmd.CommandPath()+" COMMAND [--help]")
	} else {
		add("Flags", cmd.LocalFlags().FlagUsagesWrapped(helpWidth))
		add("Usage", "  "+cmd.CommandPath()+strings.TrimPrefix(cmd.Use, cmd.Name())+" [flags]")
	}
	sections = append(sections, `"kubectl flotilla options" lists kubectl's own flags, such as -n and --context.`)
	_, err := fmt.Fprintln(cmd.OutOrStderr(), strings.Join(sections, "\n\n"))
	return err
}

func commandList(parent *cobra.Command, group string) string {
	var list strings.Builder
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() && cmd.GroupID == group {
			fmt.Fprintf(&list, "  %-12s%s\n", cmd.Name(), cmd.Short)
		}
	}
	return list.String()
}

// helpCommand replaces cobra's, which answers an unknown topic with exit code 0.
func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND]", Short: "Show a command's help", GroupID: groupOther,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			var topics []string
			if parent, _, err := cmd.Root().Find(args); err == nil {
				for _, child := range parent.Commands() {
					if child.IsAvailableCommand() {
						topics = append(topics, child.Name())
					}
				}
			}
			return completionsFor(topics, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, _, err := cmd.Root().Find(args)
			if err != nil {
				return exitError{exitUsage, err}
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func optionsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "options",
		GroupID: groupOther,
		Short:   "List the flags that every command takes",
		Example: `  # Find the flag for impersonation
  kubectl flotilla options | grep -e --as`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(a.Out, cmd.Root().PersistentFlags().FlagUsagesWrapped(helpWidth))
			return err
		},
	}
}
