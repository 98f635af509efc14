package compat

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const plugin = "kubectl flotilla"

// aliases lists the plugin's other names for its commands, which its help doesn't show.
var aliases = []string{"cluster"}

// Commands holds the flags of each command by name, as in Commands["kubectl flotilla join"]["push"].
type Commands map[string]map[string]Flag

// Flag is what a program's help says of a flag.
type Flag struct {
	Shorthand string
	// Argument is the word for its value, such as "duration". A boolean has none.
	Argument string
	Default  string
}

// ReadCommands asks the hub, the agent and the plugin in a folder for their help. None reaches a cluster for that.
func ReadCommands(ctx context.Context, bin string) (Commands, error) {
	commands := Commands{}
	for _, program := range []string{"flotilla-hub", "flotilla-agent"} {
		help, err := output(ctx, filepath.Join(bin, program), "--help")
		if err != nil {
			return nil, err
		}
		commands[program] = parseFlags(help)
	}
	program := filepath.Join(bin, "kubectl-flotilla")
	options, err := output(ctx, program, "options")
	if err != nil {
		return nil, err
	}
	commands[plugin] = parseFlags(options)
	for _, alias := range aliases {
		// An alias that is unknown stays out of the result, and the comparison reports that.
		_ = commands.readCommand(ctx, program, []string{alias})
	}
	return commands, commands.readSubcommands(ctx, program, nil)
}

func (c Commands) readCommand(ctx context.Context, program string, path []string) error {
	help, err := output(ctx, program, slices.Concat([]string{"help"}, path)...)
	if err != nil {
		return err
	}
	_, section, _ := strings.Cut(help, "\nFlags:\n")
	c[plugin+" "+strings.Join(path, " ")] = parseFlags(section)
	return c.readSubcommands(ctx, program, path)
}

// readSubcommands finds them as a shell would: by completing "help".
func (c Commands) readSubcommands(ctx context.Context, program string, path []string) error {
	completions, err := output(ctx, program, slices.Concat([]string{"__completeNoDesc", "help"}, path, []string{""})...)
	if err != nil {
		return err
	}
	// A line such as ":4" ends the list.
	names, _, _ := strings.Cut(completions, ":")
	for name := range strings.FieldsSeq(names) {
		if err := c.readCommand(ctx, program, slices.Concat(path, []string{name})); err != nil {
			return err
		}
	}
	return nil
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, out)
	}
	return string(out), nil
}

var (
	// flagEntry matches pflag's "  -o, --output format" and "      --push", and package flag's "  -v int".
	// Its description goes on in lines that are indented further.
	flagEntry   = regexp.MustCompile(`(?m)^  (?:-(\w), --|    --|-)([\w-]+)(?: (\S+))?(.*(?:\n(?: {7}|    \t).*)*)`)
	flagDefault = regexp.MustCompile(`\(default (.*)\)$`)
)

func parseFlags(help string) map[string]Flag {
	flags := map[string]Flag{}
	for _, entry := range flagEntry.FindAllStringSubmatch(help, -1) {
		flag := Flag{Shorthand: entry[1], Argument: entry[3]}
		if match := flagDefault.FindStringSubmatch(strings.Join(strings.Fields(entry[4]), " ")); match != nil {
			flag.Default = match[1]
		}
		flags[entry[2]] = flag
	}
	return flags
}

// CompareCommands lists the changes that could make a command line fail, or do something else.
func CompareCommands(before, after Commands) []string {
	var f findings
	for _, command := range sortedKeys(before) {
		if _, ok := after[command]; !ok {
			f.addf(command, "removed")
			continue
		}
		for _, name := range sortedKeys(before[command]) {
			where, old := command+" --"+name, before[command][name]
			now, ok := after[command][name]
			if !ok {
				f.addf(where, "removed")
				continue
			}
			if old.Shorthand != "" {
				f.changed(where, "shorthand", old.Shorthand, now.Shorthand)
			}
			f.changed(where, "argument", old.Argument, now.Argument)
			f.changed(where, "default", old.Default, now.Default)
		}
	}
	return f
}
