package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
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
		return completionsFor(slices.Clone(allowed), typed)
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

func (o *output) humanReadable() bool { return o.format == "" || o.format == formatWide }

func (o *output) screen(a *app) screen.Screen {
	s := screen.Of(a.Out)
	s.Wide = o.format == formatWide
	return s
}

// printModel prints a model in the format that -o chose.
func printModel[M any](a *app, o *output, layout printing.Layout[M], model M) error {
	if !o.humanReadable() {
		return o.encode(a, model)
	}
	s := o.screen(a)
	_, err := io.WriteString(a.Out, s.Render(layout(model, s, time.Now())))
	return err
}

// encode prints a value as YAML, unless the format is JSON.
func (o *output) encode(a *app, value any) error {
	data, err := o.marshal(value)
	if err == nil {
		_, err = a.Out.Write(data)
	}
	return err
}

func (o *output) marshal(value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	if data = append(text.EscapeControls(data), '\n'); err == nil && o.format != formatJSON {
		return yaml.JSONToYAML(data)
	}
	return data, err
}

func asList(items []map[string]any) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
}
