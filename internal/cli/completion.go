package cli

import (
	"io"

	"github.com/spf13/cobra"
)

func init() { register(completionCommand) }

// kubectlCompleter is what kubectl runs, as kubectl_complete-flotilla, to complete a plugin's arguments.
const kubectlCompleter = "#!/bin/sh\nexec kubectl-flotilla " + cobra.ShellCompRequestCmd + " \"$@\"\n"

func completionCommand(a *app) *cobra.Command {
	shells := []string{"kubectl", "bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:     "completion kubectl|bash|zsh|fish|powershell",
		GroupID: groupOther,
		Short:   "Print a script that completes commands and live names",
		Long: `Print a script that completes commands, flags, and the names of workloads,
clusters, namespaces and contexts.

The script for "kubectl" extends kubectl's own completion to "kubectl flotilla",
in any shell. The others are for typing "kubectl-flotilla".`,
		Example: `  # Complete "kubectl flotilla"; the folder must be on PATH
  kubectl flotilla completion kubectl > ~/bin/kubectl_complete-flotilla
  chmod +x ~/bin/kubectl_complete-flotilla

  # Complete "kubectl-flotilla" in this bash
  source <(kubectl flotilla completion bash)`,
		ValidArgs: shells,
		Args:      cobra.MatchAll(exactlyOneArg("one of kubectl, bash, zsh, fish and powershell"), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(a.Out, true)
			case "zsh":
				return root.GenZshCompletion(a.Out)
			case "fish":
				return root.GenFishCompletion(a.Out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(a.Out)
			default:
				_, err := io.WriteString(a.Out, kubectlCompleter)
				return err
			}
		},
	}
}
