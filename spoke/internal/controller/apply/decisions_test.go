package apply

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

func TestFirstUnownedField(t *testing.T) {
	const ports = `{"ports":[{"port":80,"name":"a"},{"port":81,"name":"b"}]}`
	for name, c := range map[string]struct{ spec, owned, want string }{
		"all owned":       {`{"a":1,"b":{"c":2}}`, `{"f:a":{},"f:b":{"f:c":{}}}`, ""},
		"a field is lost": {`{"a":1,"b":{"c":2,"d":3}}`, `{"f:a":{},"f:b":{"f:c":{}}}`, "spec.b.d"},
		"an atomic value": {`{"args":["x"],"selector":{"a":"b"}}`, `{"f:args":{},"f:selector":{}}`, ""},
		"an empty value":  {`{"emptyDir":{},"name":"v"}`, `{"f:name":{}}`, "spec.emptyDir"},
		"a defaulted key": {ports, `{"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{},"k:{\"port\":81,\"protocol\":\"TCP\"}":{}}}`, ""},
		"an item is lost": {ports, `{"f:ports":{"k:{\"port\":80}":{}}}`, "spec.ports[1]"},
		"in an item":      {ports, `{"f:ports":{"k:{\"port\":80}":{".":{},"f:port":{}},"k:{\"port\":81}":{}}}`, "spec.ports[0].name"},
		"in a set":        {`{"set":["a","b"]}`, `{"f:set":{"v:\"a\"":{}}}`, "spec.set[1]"},
		// Kubernetes leaves out a map in which the manager owns nothing.
		"a map's only field": {`{"a":1,"b":{"c":2}}`, `{"f:a":{}}`, "spec.b"},
	} {
		var want map[string]any
		if err := json.Unmarshal([]byte(`{"kind":"K","metadata":{"name":"n","labels":{"l":"v"}},"spec":`+c.spec+`}`), &want); err != nil {
			t.Fatal(err)
		}
		if got := firstUnownedField(want, `{"f:metadata":{"f:labels":{"f:l":{}}},"f:spec":`+c.owned+`}`); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARepairStreakBacksOffAndEnds(t *testing.T) {
	var c repairStreak
	start := time.Unix(1e9, 0)
	now := start
	for now.Sub(start) < time.Hour {
		if field, _ := c.contested(now); (field != "") != (c.count >= contestedThreshold) {
			t.Fatalf("after %d repairs, the contested field is %q", c.count, field)
		}
		now = now.Add(c.backoff(now) + time.Millisecond)
		c.record("spec.replicas", now)
	}
	if most := backoffThreshold + 70; c.count > most {
		t.Errorf("%d repairs in an hour of contention, want at most %d", c.count, most)
	}

	now = now.Add(streakTimeout)
	c.record("spec.replicas", now)
	if field, _ := c.contested(now); field != "" || c.backoff(now) != 0 {
		t.Errorf("one repair after a quiet period counts as contested: %+v", c)
	}
}

func TestNamespaceAllowed(t *testing.T) {
	all := []string{"*"}
	for name, c := range map[string]struct {
		namespace, label string
		allowed          []string
		want             bool
	}{
		"neither":                   {"team", "", []string{"default"}, false},
		"labelled":                  {"team", "true", nil, true},
		"listed":                    {"team", "", []string{"default", "team"}, true},
		"all":                       {"team", "", all, true},
		"closed by its label":       {"team", "false", all, false},
		"OpenShift's":               {"openshift-monitoring", "", all, false},
		"OpenShift's shared images": {"openshift", "", all, false},
		"Rancher's":                 {"cattle-system", "", all, false},
		"GKE's":                     {"gke-managed-system", "", all, false},
		"OCM's":                     {"open-cluster-management", "", all, false},
		"the klusterlet's":          {"open-cluster-management-agent", "", all, false},
		"only like a platform's":    {"cattleya", "", all, true},
		"a platform's, listed":      {"gke-jobs", "", []string{"*", "gke-jobs"}, true},
		"a platform's, labelled":    {"gke-jobs", "true", nil, true},
	} {
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}}
		if c.label != "" {
			ns.Labels = map[string]string{v1alpha1.LabelAllow: c.label}
		}
		if got := inspect.NamespaceAllowed(ns, c.allowed); got != c.want {
			t.Errorf("%s: open is %t", name, got)
		}
	}
}

func TestOnlyPodsOfATemplateThatNeverWorksAreStuck(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{UID: "set", Name: "n"}}
	pod := func(name, hash string, ready corev1.ConditionStatus) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Annotations: map[string]string{v1alpha1.AnnotationTemplateHash: hash},
				OwnerReferences: []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	for name, c := range map[string]struct {
		pods []corev1.Pod
		want string
	}{
		"OrderedReady: a bad first install":    {[]corev1.Pod{pod("n-0", "v2", "False")}, "n-0"},
		"OrderedReady: a bad update":           {[]corev1.Pod{pod("n-0", "v3", "True"), pod("n-1", "v3", "True"), pod("n-2", "v2", "False")}, "n-2"},
		"OrderedReady: after one deletion":     {[]corev1.Pod{pod("n-1", "v2", "False"), pod("n-2", "v2", "False")}, ""},
		"OrderedReady: briefly unready":        {[]corev1.Pod{pod("n-0", "v1", "False"), pod("n-1", "v1", "True")}, ""},
		"beside a template that works":         {[]corev1.Pod{pod("n-0", "v2", "False"), pod("n-1", "v1", "True"), pod("n-2", "v1", "False")}, "n-0"},
		"one at a time":                        {[]corev1.Pod{pod("n-9", "v2", "False"), pod("n-10", "v2", "False"), pod("n-11", "v3", "True")}, "n-10"},
		"briefly unready during a bad rollout": {[]corev1.Pod{pod("n-0", "v1", "False"), pod("n-1", "v1", "False"), pod("n-2", "v3", "False")}, ""},
		"a replacement is yet to come":         {[]corev1.Pod{pod("n-0", "v2", "False"), pod("n-1", "v2", "False")}, ""},
	} {
		var got string
		u := statefulSetUpdate{set: set, replicas: 3, current: "v3", templateOf: inspect.TemplateHash, orderedReady: strings.HasPrefix(name, "OrderedReady")}
		if pod := u.stuckPod(c.pods); pod != nil {
			got = pod.Name
		}
		if got != c.want {
			t.Errorf("%s: %q is stuck, want %q", name, got, c.want)
		}
	}
}
