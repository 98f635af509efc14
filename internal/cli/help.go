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
