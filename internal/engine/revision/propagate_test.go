package revision_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

const configured = `image: r, imagePullSecrets: [{name: pull}], envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: token}}]`

func hubWithConfig(t *testing.T) *hub {
	h := newHub(t)
	h.configMap("settings", "true", "fast")
	h.secret("token", "true", "hunter2")
	h.secret("pull", "true", "swordfish")
	return h
}

func copyOf(t *testing.T, rev *revision.Revision, name string) string {
	t.Helper()
	for _, s := range rev.Secrets {
		if s.Name == name {
			return string(s.Data["key"])
		}
	}
	t.Fatalf("the revision has no Secret %s", name)
	return ""
}

func TestLabelledObjectsArePropagatedAsCopies(t *testing.T) {
	rev := hubWithConfig(t).build(workload(t, "Runner", configured))
	out, spec := rendered(t, rev, eu), pod(t, rev, eu)
	pull, from := spec.ImagePullSecrets[0].Name, spec.Containers[0].EnvFrom
	token := from[1].SecretRef.Name

	settings := kindtest.Parse[corev1.ConfigMap](t, string(out.Objects[0].Raw))
	if settings.Name != from[0].ConfigMapRef.Name || settings.Name == "settings" || settings.Data["key"] != "fast" {
		t.Errorf("the pod reads %s, and the first object is %v", from[0].ConfigMapRef.Name, settings)
	}
	if want := []string{pull, token}; !slices.Equal(out.Secrets, want) || !slices.Equal(rev.SecretCopies(), want) {
		t.Errorf("sends %v of %v, want %v", out.Secrets, rev.SecretCopies(), want)
	}
	if copyOf(t, rev, token) != "hunter2" || copyOf(t, rev, pull) != "swordfish" {
		t.Errorf("the copies hold %v", rev.Secrets)
	}

	content, err := rev.Marshal()
	must(t, err)
	bundle, err := json.Marshal(out)
	must(t, err)
	for _, value := range []string{"hunter2", "swordfish"} {
		if public := string(content) + string(bundle); strings.Contains(public, value) || strings.Contains(public, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("%s shows in %s", value, public)
		}
	}
}

func TestEdits(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*hub)
		restart bool
	}{
		"a Secret's data":        {func(h *hub) { h.secret("token", "true", "hunter3") }, true},
		"a Secret's type":        {func(h *hub) { h.Secrets["token"].Type = "example.com/token" }, true},
		"a ConfigMap's data":     {func(h *hub) { h.configMap("settings", "true", "slow") }, true},
		"a ConfigMap's binaries": {func(h *hub) { h.ConfigMaps["settings"].BinaryData = map[string][]byte{"b": {0xff}} }, true},
		"a pull secret's data":   {func(h *hub) { h.secret("pull", "true", "marlin") }, false},
		"metadata":               {func(h *hub) { h.Secrets["token"].UID, h.ConfigMaps["settings"].Labels["a"] = "new", "b" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			h, u := hubWithConfig(t), workload(t, "Runner", configured)
			before := h.build(u)
			c.edit(h)
			after := h.build(u)
			if restarts(t, before, after, eu) != c.restart || (before.ID != after.ID) != c.restart {
				t.Errorf("revision %s became %s, want restart %t", before.ID, after.ID, c.restart)
			}
			if got := copyOf(t, after, pod(t, before, eu).ImagePullSecrets[0].Name); got != string(h.Secrets["pull"].Data["key"]) {
				t.Errorf("the running pods' pull secret holds %s", got)
			}
		})
	}
}

func TestEarlierRevisionKeepsItsOwnConfig(t *testing.T) {
	h, u := hubWithConfig(t), workload(t, "Runner", configured)
	good := h.build(u)
	h.secret("token", "true", "broken")
	h.configMap("settings", "true", "broken")
	bad := h.build(u)

	if token := pod(t, good, us).Containers[0].EnvFrom[1].SecretRef.Name; slices.Contains(bad.SecretCopies(), token) {
		t.Errorf("both revisions use the copy %s", token)
	}
	kindtest.Equal(t, kindtest.Parse[corev1.ConfigMap](t, string(rendered(t, good, us).Objects[0].Raw)).Data, `key: fast`)
	kindtest.Equal(t, good.ChangedInputs(&bad.Content), `[ConfigMap/settings, Secret/token]`)
}

func TestOthersAreExpectedOnTheSpoke(t *testing.T) {
	h := newHub(t)
	h.configMap("settings", "", "fast")
	h.secret("token", "True", "hunter2")
	rev := h.build(workload(t, "Runner", configured))
	kindtest.Equal(t, pod(t, rev, eu).Containers[0].EnvFrom, `[{configMapRef: {name: settings}}, {secretRef: {name: token}}]`)
	if out := rendered(t, rev, eu); len(rev.Secrets)+len(out.Secrets)+len(rev.ConfigMaps) > 0 {
		t.Errorf("something is propagated: %+v", rev)
	}
}

func TestWhatWasPropagatedMustNotVanish(t *testing.T) {
	for want, edit := range map[string]func(*hub){
		"Secret team/token was propagated":       func(h *hub) { delete(h.Secrets, "token") },
		"Secret team/pull was propagated":        func(h *hub) { h.secret("pull", "", "swordfish") },
		"ConfigMap team/settings was propagated": func(h *hub) { h.configMap("settings", "yes", "fast") },
	} {
		h, u := hubWithConfig(t), workload(t, "Runner", configured)
		h.build(u)
		edit(h)
		_, err := h.try(u)
		wantError[*revision.MissingError](t, err, want)
		// Without the reference, nothing is missing.
		h.build(workload(t, "Runner", `image: r`))
	}
}

func TestLabelFalseStopsPropagatingASecret(t *testing.T) {
	h, u := hubWithConfig(t), workload(t, "Runner", configured)
	h.build(u)
	h.secret("token", "false", "hunter2")
	stopped := h.build(u)
	kindtest.Equal(t, pod(t, stopped, eu).Containers[0].EnvFrom[1], `secretRef: {name: token}`)
	delete(h.Secrets, "token")
	if h.build(u).ID != stopped.ID {
		t.Error("deleting it afterwards made a revision")
	}
}

func TestSecretOfAnOverrideGoesOnlyWhereItMatches(t *testing.T) {
	rev := hubWithConfig(t).build(workload(t, "Runner", `image: r, overrides: [{`+inUS+`, patch: {envFrom: [{secretRef: {name: token}}]}}]`))
	if there, elsewhere := rendered(t, rev, us).Secrets, rendered(t, rev, eu).Secrets; len(there) != 1 || len(elsewhere) != 0 {
		t.Errorf("the US gets %v, and the EU %v", there, elsewhere)
	}
}

func TestEachWorkloadAndUseHasItsOwnCopy(t *testing.T) {
	long := strings.Repeat("a", 41) + "." + strings.Repeat("b", 211)
	spec := fmt.Sprintf(`image: r, imagePullSecrets: [{name: %s}], envFrom: [{secretRef: {name: %[1]s}}, {secretRef: {name: %[1]s}}]`, long)
	read := map[string]bool{}
	for _, id := range [][2]string{{"team", "a"}, {"team", "b"}, {"other", "a"}} {
		h, u := newHub(t), workload(t, "Runner", spec)
		h.secret(long, "true", "x")
		u.SetNamespace(id[0])
		u.SetName(id[1])
		for _, name := range rendered(t, h.build(u), eu).Secrets {
			if read[name] || len(validation.IsDNS1123Label(name)) > 0 {
				t.Errorf("%s is taken or invalid", name)
			}
			read[name] = true
		}
	}
	if len(read) != 6 {
		t.Errorf("got %v, want two copies for each workload", read)
	}
}

func TestWhatCannotBePropagated(t *testing.T) {
	for want, edit := range map[string]func(*hub){
		"Secret team/token has type": func(h *hub) { h.Secrets["token"].Type = corev1.SecretTypeServiceAccountToken },
		"takes 241 KiB, but 1441 KiB as Kubernetes stores it (in JSON, each <, > or & takes 6 bytes": func(h *hub) {
			h.configMap("settings", "true", strings.Repeat("<", 240<<10))
		},
		"takes 1001 KiB, but 1335 KiB as Kubernetes stores it (in JSON, binaryData grows": func(h *hub) {
			h.ConfigMaps["settings"].BinaryData = map[string][]byte{"blob": make([]byte, 1000<<10+512)}
		},
	} {
		h := hubWithConfig(t)
		edit(h)
		_, err := h.try(workload(t, "Runner", configured))
		wantError[*revision.InvalidError](t, err, want)
	}
}

func TestAConfigMapIsAcceptedIfItCanBeStored(t *testing.T) {
	for _, value := range []string{strings.Repeat("<a>&", 60_000), strings.Repeat("x", 1<<20)} {
		h := hubWithConfig(t)
		h.configMap("settings", "true", value)
		rendered(t, h.build(workload(t, "Runner", configured)), eu)
	}
}

type unreadable struct{ revision.Objects }

var errDown = errors.New("the hub is down")

func (*unreadable) Secret(string) (*corev1.Secret, error) { return nil, errDown }

func TestFailedLookupIsNotTreatedAsAbsent(t *testing.T) {
	kind, _ := kinds.Named("Runner")
	w, err := kind.Decode(workload(t, "Runner", configured))
	must(t, err)
	if _, err := revision.Build(kind, w, &unreadable{}, nil); !errors.Is(err, errDown) {
		t.Errorf("got %v", err)
	}
}
