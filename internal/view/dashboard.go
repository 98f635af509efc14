package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Dashboard is the workloads and the clusters together.
type Dashboard struct {
	Overview *Overview
	Fleet    *Fleet
	// HubDown is true if the hub has no ready pod, so that no status is kept current.
	HubDown bool
}

// NewDashboard builds the model of the clusters around an overview. It ignores in.Workloads.
func NewDashboard(o *Overview, in FleetInput) (*Dashboard, error) {
	in.Workloads = runningPods(o)
	f, err := NewFleet(FleetScope{}, in)
	return &Dashboard{Overview: o, Fleet: f}, err
}

// runningPods leaves out the ResourceBundleStates, which would count pods a second time.
func runningPods(o *Overview) *Overview {
	return &Overview{Scope: o.Scope, Workloads: slices.DeleteFunc(slices.Clone(o.Workloads), func(w Workload) bool { return !w.RunsPods() })}
}

// Notes splits the notes of the clusters and the workloads into the problems, the most urgent first, and
// the rest. Clusters come before workloads of the same severity, since they are often the cause.
func (d *Dashboard) Notes(now time.Time) (problems, others []Note) {
	for _, note := range slices.Concat(d.Fleet.Notes(now), d.Overview.Notes()) {
		if SeverityOf(note.State) < SeverityWaiting {
			problems = append(problems, note)
		} else {
			others = append(others, note)
		}
	}
	slices.SortStableFunc(problems, func(a, b Note) int { return CompareStates(a.State, b.State) })
	return problems, others
}

// Totals count what a Dashboard holds. ResourceBundleStates add no replicas.
type Totals struct {
	Workloads, ReadyWorkloads int
	Clusters, ReadyClusters   int
	// PartlyListed counts the workloads whose status may omit clusters.
	PartlyListed            int
	Replicas, ReadyReplicas int64
}

// Totals counts the workloads, clusters and replicas.
func (d *Dashboard) Totals() Totals {
	t := Totals{Workloads: len(d.Overview.Workloads), Clusters: len(d.Fleet.Clusters)}
	t.ReadyClusters = t.Clusters - len(d.Fleet.Unready())
	for _, w := range d.Overview.Workloads {
		if w.Ready {
			t.ReadyWorkloads++
		}
		if w.RunsPods() && w.MayOmitClusters() {
			t.PartlyListed++
		}
		if w.RunsPods() {
			t.Replicas, t.ReadyReplicas = t.Replicas+int64(w.DesiredReplicas), t.ReadyReplicas+int64(min(w.ReadyReplicas, w.DesiredReplicas))
		}
	}
	return t
}

// Workload returns nil if there is no such workload.
func (d *Dashboard) Workload(ref v1alpha1.WorkloadReference) *Workload {
	if i := slices.IndexFunc(d.Overview.Workloads, func(w Workload) bool { return w.WorkloadReference == ref }); i >= 0 {
		return &d.Overview.Workloads[i]
	}
	return nil
}

// Cluster returns nil if there is no such cluster.
func (d *Dashboard) Cluster(name string) *Cluster {
	if i := slices.IndexFunc(d.Fleet.Clusters, func(c Cluster) bool { return c.Name == name }); i >= 0 {
		return &d.Fleet.Clusters[i]
	}
	return nil
}

// SharesOn lists what runs on a cluster, the most urgent first. It leaves out the overview's own warnings.
func (d *Dashboard) SharesOn(cluster string) *ClusterShares {
	c := NewClusterShares(runningPods(d.Overview), cluster)
	slices.SortStableFunc(c.Workloads, func(a, b WorkloadShare) int { return CompareStates(a.State, b.State) })
	return c
}

// SharesByUrgency lists the workload's shares, the most urgent first and then by cluster.
func (w *Workload) SharesByUrgency() []Share {
	return slices.SortedFunc(slices.Values(w.Clusters), func(a, b Share) int {
		return cmp.Or(CompareStates(string(a.State), string(b.State)), cmp.Compare(a.Name, b.Name))
	})
}

// MayOmitClusters reports whether the status has as many rows as it can hold.
func (w *Workload) MayOmitClusters() bool { return len(w.Clusters) >= v1alpha1.MaxClusterRows }

// RunsEarlierPods reports whether some of a share's ready pods must be of an earlier revision.
func (w *Workload) RunsEarlierPods(s Share) bool {
	return w.RunsPods() && s.ReadyReplicas > s.UpdatedReplicas
}

// Moves lists the shares that have replicas waiting to move off, or are being removed.
func (w *Workload) Moves() []Share {
	return slices.DeleteFunc(w.SharesByUrgency(), func(s Share) bool {
		return s.LeavingReplicas == 0 && s.State != v1alpha1.ShareRemoving
	})
}

// NamedPods lists the pods that a share's report and its problems name, for when the cluster can't be asked.
func (s Share) NamedPods() []Pod {
	pods := lists.Map(s.Pods, func(p v1alpha1.PodSummary) Pod {
		return Pod{
			Cluster: s.Name, Name: p.Name, Ready: p.Ready, Status: cmp.Or(p.Reason, p.Phase), Restarts: p.Restarts,
			Node: p.Node, Reason: p.Reason, Message: p.Message,
		}
	})
	for _, p := range s.Problems {
		if p.Pod != "" && !slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Name == p.Pod }) {
			pods = append(pods, Pod{Cluster: s.Name, Name: p.Pod, Status: p.Reason, Reason: p.Reason, Message: p.Message})
		}
	}
	return pods
}
