package upgrade

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// workload names an object of one of Flotilla's kinds at the hub.
type workload struct{ kind, namespace, name string }

func (w workload) String() string { return w.kind + " " + w.namespace + "/" + w.name }

func (w workload) object() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(w.kind))
	u.SetNamespace(w.namespace)
	u.SetName(w.name)
	return u
}

// shares is a number of replicas for each cluster. Those with none are left out.
type shares map[string]int32

// await waits until a status of the current generation passes verify, and returns it.
func (e *testEnv) await(w workload, what string, verify func(*v1alpha1.FleetStatus) error) *v1alpha1.FleetStatus {
	e.Helper()
	var status *v1alpha1.FleetStatus
	e.Eventually(w.String()+" "+what, func() error {
		u := w.object()
		e.Must(e.hub.Get(e.ctx, client.ObjectKeyFromObject(u), u))
		var decoded struct {
			Status v1alpha1.FleetStatus `json:"status"`
		}
		e.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &decoded))
		status = &decoded.Status
		if err := errors.Join(check.Equal(status.ObservedGeneration, u.GetGeneration()), verify(status)); err != nil {
			return fmt.Errorf("%w\nstatus: %+v", err, *status)
		}
		return nil
	})
	return status
}

// awaitReady waits until the workload is Ready with exactly those shares, and its rollout is over.
func (e *testEnv) awaitReady(w workload, want shares) *v1alpha1.FleetStatus {
	e.Helper()
	return e.await(w, "is ready", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(hasCondition(status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonReady),
			check.Equal(sharesOf(status), want), check.Equal(phaseOf(status), v1alpha1.RolloutComplete), check.Equal(status.Replicas, status.DesiredReplicas))
	})
}

// hasCondition is nil if the condition has that reason, and its message has every part.
func hasCondition(conditions []metav1.Condition, condition, reason string, parts ...string) error {
	c := meta.FindStatusCondition(conditions, condition)
	if c == nil || c.Reason != reason {
		return fmt.Errorf("%s is %+v, want reason %s", condition, c, reason)
	}
	return check.ContainsWords(c.Message, parts...)
}

func sharesOf(status *v1alpha1.FleetStatus) shares {
	assigned := shares{}
	for _, row := range status.Clusters {
		assigned[row.Name] = row.Replicas
	}
	return assigned
}

func phaseOf(status *v1alpha1.FleetStatus) v1alpha1.RolloutPhase {
	if status.Rollout == nil {
		return ""
	}
	return status.Rollout.Phase
}

func (e *testEnv) editSpec(w workload, spec string) {
	e.Helper()
	e.Must(e.hub.Patch(e.ctx, w.object(), mergePatch(`{"spec": %s}`, spec)))
}

func (e *testEnv) annotate(w workload, key, value string) {
	e.Helper()
	e.Must(e.hub.Patch(e.ctx, w.object(), mergePatch(`{"metadata": {"annotations": {%q: %q}}}`, key, value)))
}

// remove deletes workloads, and waits until they are gone.
func (e *testEnv) remove(workloads ...workload) {
	e.Helper()
	for _, w := range workloads {
		e.Must(e.hub.Delete(e.ctx, w.object()))
	}
	for _, w := range workloads {
		e.Eventually(w.String()+" is gone", func() error {
			u := w.object()
			if err := e.hub.Get(e.ctx, client.ObjectKeyFromObject(u), u); err != nil {
				return client.IgnoreNotFound(err)
			}
			return fmt.Errorf("its status is %v", u.Object["status"])
		})
	}
}

// orphan deletes workloads and leaves their pods running.
func (e *testEnv) orphan(workloads ...workload) {
	e.Helper()
	for _, w := range workloads {
		e.annotate(w, v1alpha1.AnnotationOnDelete, v1alpha1.OnDeleteKeep)
	}
	e.remove(workloads...)
}
