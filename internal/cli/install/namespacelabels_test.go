package install

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/namespacelabels"
)

func (p hubAndSpoke) testNamespaceLabels(t *testing.T) {
	join := func(labels *string) {
		must(t, p.join(t.Context(), JoinOptions{HubURL: p.hub.Config.Host, NamespaceLabels: labels}))
	}
	invite := func(labels *string) {
		invitation, err := Invite(t.Context(), p.hub.Config, JoinOptions{Name: "eu-1", NamespaceLabels: labels})
		must(t, err)
		p.spoke.applyYAML(t, string(invitation))
	}
	for i, step := range []struct {
		run   func(*string)
		given *string
		want  string
	}{
		{join, new("mesh=on"), "mesh=on"}, {join, nil, "mesh=on"}, {invite, nil, "mesh=on"}, {invite, new("a=b"), "a=b"}, {join, new(""), ""},
	} {
		step.run(step.given)
		config, err := p.spoke.CoreV1().ConfigMaps(names.AgentNamespace).Get(t.Context(), namespacelabels.ConfigMap, metav1.GetOptions{})
		if must(t, err); config.Data[namespacelabels.Key] != step.want {
			t.Errorf("step %d: got %v, want %q", i, config.Data, step.want)
		}
	}
}
