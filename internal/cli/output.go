package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/internal/cli/report"
	"github.com/flotilla-fleet/flotilla/internal/cli/screen"
)

const (
	formatWide = "wide"
	formatJSON = "json"
	formatYAML = "yaml"
)

// output is the flag -o.
type output struct {
	format  string
	allowed []string
}

func (o *output) addTo(cmd *cobra.Command, allowed ...string) {
	o.allowed = allowed
	cmd.Flags().VarP(o, "output", "o", "One of "+strings.Join(allowed, ", "))
	completeFlag(cmd, "output", func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return offer(slices.Clone(allowed), typed)
	})
}

// Set implements pflag.Value.
func (o *output) Set(format string) error {
	if !slices.Contains(o.allowed, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.allowed, ", "))
	}
	o.format = format
	return nil
}

// String implements pflag.Value.
func (o *output) String() string { return o.format }

// Type implements pflag.Value.
func (*output) Type() string { return "format" }

func (o *output) forPeople() bool { return o.format == "" || o.format == formatWide }

func (o *output) screen(a *app) screen.Screen {
	s := screen.Of(a.Out)
	s.Wide = o.format == formatWide
	return s
}

func (o *output) print(a *app, r report.Report) (err error) {
	var data []byte
	switch o.format {
	case formatJSON:
		data, err = json.MarshalIndent(r, "", "  ")
		data = append(data, '\n')
	case formatYAML:
		data, err = yaml.Marshal(r)
	default:
		s := o.screen(a)
		data = []byte(s.Render(r.Lines(s, time.Now())))
	}
	if err == nil {
		_, err = a.Out.Write(data)
	}
	return err
}
