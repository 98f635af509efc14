package decide

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/revision"
	"github.com/flotilla-fleet/flotilla/internal/text"
)

// Closed says why a cluster takes nothing from a namespace with those labels, or "" if it is open.
func Closed(rc *v1alpha1.RemoteCluster, namespace string, namespaceLabels map[string]string) string {
	if rc.Spec.NamespaceSelector == nil || picks(rc.Spec.NamespaceSelector, namespaceLabels) {
		return ""
	}
	return fmt.Sprintf("it isn't open to namespace %s, which its RemoteCluster's spec.namespaceSelector must match", namespace)
}

// picks is false for a selector that is absent or at fault.
func picks(s *metav1.LabelSelector, set map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(labels.Set(set))
}

// barred says why the workload may not run on a cluster, or "" if it may.
func (d *Draft) barred(rc *v1alpha1.RemoteCluster) string {
	if d.Decided != nil && !d.Decided.Has(rc.Name) {
		return "OCM Placement " + d.Workload.FleetSpec().Placement.OCMPlacement + " doesn't select it"
	}
	namespace := d.Workload.GetNamespace()
	if why := Closed(rc, namespace, d.NamespaceLabels); why != "" {
		return why
	}
	if privileges := d.refusedPrivileges(rc, d.Current.ID); privileges != "" {
		return fmt.Sprintf("the pod goes beyond Pod Security baseline (%s), so the RemoteCluster's spec.privilegedNamespaces must match namespace %s",
			text.Line(privileges, 200), namespace)
	}
	return ""
}

// refusedPrivileges lists what a revision's pod asks for that the cluster doesn't grant its namespace.
// It judges the rendered pod, so an override or a sidecar counts like any other field.
func (d *Draft) refusedPrivileges(rc *v1alpha1.RemoteCluster, id string) string {
	if picks(rc.Spec.PrivilegedNamespaces, d.NamespaceLabels) {
		return ""
	}
	content, _ := d.content(id)
	if content == nil {
		return ""
	}
	key := renderKey{d.Current.Workload, id, content.ClusterInputs(targetOf(rc, d.Bundles[rc.Name]))}
	privileges, ok := d.decider.privileges.Get(key)
	if ok {
		return privileges
	}
	rendered, err := d.Render(rc.Name, id)
	if err != nil {
		// Nothing can be ordered from it either, and that reports the fault.
		return ""
	}
	if privileges, err = revision.Privileges(rendered); err != nil {
		privileges = err.Error()
	}
	d.decider.privileges.Add(key, privileges)
	return privileges
}

// permitted returns the revision to order in place of id. A cluster is admitted by the current
// revision, so it never newly gets an earlier one that asks for more than it grants.
func (d *Draft) permitted(cluster, id string) string {
	if b := d.Bundles[cluster]; id == d.Current.ID || b != nil && !b.Spec.Remove && b.Spec.Revision == id || d.refusedPrivileges(d.Fleet[cluster], id) == "" {
		return id
	}
	return d.Current.ID
}
