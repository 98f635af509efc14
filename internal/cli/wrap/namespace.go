package wrap

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// clusterScoped are the built-in cluster-scoped kinds that charts ship. A full list would need a cluster.
var clusterScoped = []string{
	"apiservice.apiregistration.k8s.io",
	"clusterrole.rbac.authorization.k8s.io",
	"clusterrolebinding.rbac.authorization.k8s.io",
	"csidriver.storage.k8s.io",
	"customresourcedefinition.apiextensions.k8s.io",
	"ingressclass.networking.k8s.io",
	"mutatingwebhookconfiguration.admissionregistration.k8s.io",
	"namespace",
	"persistentvolume",
	"priorityclass.scheduling.k8s.io",
	"runtimeclass.node.k8s.io",
	"storageclass.storage.k8s.io",
	"validatingadmissionpolicy.admissionregistration.k8s.io",
	"validatingadmissionpolicybinding.admissionregistration.k8s.io",
	"validatingwebhookconfiguration.admissionregistration.k8s.io",
}

func isClusterScoped(d *manifest.Document) bool { return slices.Contains(clusterScoped, kindOf(d)) }

// setNamespace puts the workload in the input's namespace, or moves the input to Options.Namespace.
func (w *wrapper) setNamespace() error {
	from, err := w.inputNamespace()
	if err != nil {
		return err
	}
	to := cmp.Or(w.options.Namespace, from)
	if err := names.CheckNamespace(to); err != nil {
		return fmt.Errorf("%w\nGive another with -n", err)
	}
	w.Workload.Namespace = to
	if to == "" {
		w.notef(`The input names no namespace, so the output goes to the one that you apply it in. If you gave "helm template" a namespace, give the same here with -n.`)
	}
	if own := w.remove(func(d *manifest.Document) bool { return keyOf(d) == "namespace/"+from || keyOf(d) == "namespace/"+to }); len(own) > 0 {
		w.notef("Left out %s, with its labels: each agent creates the workload's namespace. The hub needs it too: kubectl create namespace %s", list(own), to)
	}
	for _, d := range w.documents {
		switch {
		case isClusterScoped(d):
			// Charts often set a namespace here, and an API server ignores it.
			d.Object.SetNamespace("")
		case d.Object.GetNamespace() != "":
			d.Object.SetNamespace(to)
		}
		if from != "" && from != to {
			moveSubjects(d, from, to)
			w.warnOfMentions(d, from)
		}
		if from == "" && to != "" {
			w.warnOfOtherAccounts(d, to)
		}
	}
	return nil
}

// inputNamespace is "" if the input names no namespace. "helm template -n" sets the namespace only where a chart
// uses it, which may be only in a binding's subjects.
func (w *wrapper) inputNamespace() (string, error) {
	placed := w.matching(func(d *manifest.Document) bool { return d.Object.GetNamespace() != "" && !isClusterScoped(d) })
	for _, d := range placed {
		if first := placed[0]; d.Object.GetNamespace() != first.Object.GetNamespace() {
			return "", d.Errorf("metadata.namespace", "it is in namespace %s, and %s is in %s. A workload has one namespace: wrap the objects of each separately",
				d.Object.GetNamespace(), first, first.Object.GetNamespace())
		}
	}
	if len(placed) > 0 {
		return placed[0].Object.GetNamespace(), nil
	}
	keys := keysOf(w.documents)
	for _, d := range w.documents {
		for _, subject := range subjectsOf(d) {
			own := stringAt(subject, "kind") == rbacv1.ServiceAccountKind && slices.Contains(keys, "serviceaccount/"+stringAt(subject, "name"))
			if namespace := stringAt(subject, "namespace"); own && namespace != "" {
				return namespace, nil
			}
		}
	}
	if shipped := w.matching(func(d *manifest.Document) bool { return kindOf(d) == "namespace" }); len(shipped) == 1 {
		return shipped[0].Object.GetName(), nil
	}
	return "", nil
}

func subjectsOf(d *manifest.Document) []map[string]any {
	if d.Object.GroupVersionKind().Group != rbacv1.GroupName {
		return nil
	}
	return mapsAt(d.Object.Object, "subjects")
}

// warnOfOtherAccounts is for input that names no namespace. A subject's namespace may then have meant the
// release's namespace, or another.
func (w *wrapper) warnOfOtherAccounts(d *manifest.Document, to string) {
	for _, subject := range subjectsOf(d) {
		if namespace := stringAt(subject, "namespace"); stringAt(subject, "kind") == rbacv1.ServiceAccountKind && namespace != "" && namespace != to {
			w.Warnings = append(w.Warnings, fmt.Sprintf(`%s binds the account %s of namespace %s, not of %s. If that is a mistake, give "helm template" -n %[4]s too.`,
				keyOf(d), stringAt(subject, "name"), namespace, to))
		}
	}
}

// moveSubjects covers the three ways in which a binding can name a namespace's service accounts.
func moveSubjects(d *manifest.Document, from, to string) {
	const userPrefix, groupPrefix = "system:serviceaccount:", "system:serviceaccounts:"
	for _, subject := range subjectsOf(d) {
		kind, name := stringAt(subject, "kind"), stringAt(subject, "name")
		if stringAt(subject, "namespace") == from {
			subject["namespace"] = to
		}
		if account, found := strings.CutPrefix(name, userPrefix+from+":"); found && kind == rbacv1.UserKind {
			subject["name"] = userPrefix + to + ":" + account
		}
		if name == groupPrefix+from && kind == rbacv1.GroupKind {
			subject["name"] = groupPrefix + to
		}
	}
}
