package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// substrateDelay is how long substrate's controller may take to follow a WorkerPool.
const substrateDelay = 30 * time.Second

// NativePool is an ate.dev WorkerPool with the Deployments that it controls.
type NativePool struct {
	Object      *unstructured.Unstructured
	Deployments []appsv1.Deployment
}

// checkNativePool reports whether substrate's controller has caught up with the pool. The pool's
// pods have no template hash, so it checks the Deployment that runs them.
func (o *evaluator) checkNativePool() bool {
	object, applied := o.Pool.Object, o.Outcome.ScaleTarget
	if object == nil || object.GetUID() != applied.UID || object.GetGeneration() < applied.Generation {
		return false
	}
	pool, err := substrate.Read(object)
	if err != nil {
		o.addPoolProblem(v1alpha1.ProblemApplyFailed, "%v", err)
		return false
	}
	if pool.Image == "" {
		// An upgrade of substrate has dropped the field, and the hub is about to write the new one.
		return false
	}
	// 1. Newer releases of substrate report the generation that they have observed, and why they create no workers for it.
	resolved := substrate.Resolved(object)
	behind := resolved != nil && resolved.ObservedGeneration != 0 && resolved.ObservedGeneration < object.GetGeneration()
	unresolved := resolved != nil && !behind && resolved.Status == metav1.ConditionFalse
	if unresolved {
		o.creationRefused = true
		o.addPoolProblem(resolved.Reason, "Substrate has no SandboxConfig for the pool: %s", resolved.Message)
	}
	if len(o.Pool.Deployments) == 0 {
		if !unresolved {
			o.reportControllerLag("it has no Deployment")
		}
		return false
	}

	// 2. The Deployment must have what the pool sets, and nothing that an edit took out.
	d, others := o.currentDeployment(pool)
	o.checkReplicaFailures(d)
	if field := pool.Missing(&d.Spec.Template); field != "" {
		o.reportControllerLag(fmt.Sprintf("Deployment %s differs from it in %s", d.Name, field))
		return false
	}
	if field := pool.Leftover(&d.Spec.Template, object.GetAnnotations()[substrate.RemovedAnnotation]); field != "" {
		// If substrate has observed this generation, it keeps the value on purpose.
		// Wait only for the cached Deployment to catch up.
		if resolved == nil || resolved.ObservedGeneration != object.GetGeneration() || !o.elapsed(o.FirstSeen, substrateDelay) {
			o.reportControllerLag(fmt.Sprintf("Deployment %s still has an earlier value of %s", d.Name, field))
			return false
		}
	}
	if !o.checkObserved("Deployment "+d.Name, d.Status.ObservedGeneration, d.Generation) {
		return false
	}

	// 3. Count the updated workers, and check that the Deployment has the share.
	o.state.UpdatedReplicas = o.updatedPods(d, o.staleWorkers(d, others))
	switch {
	case ptr.Deref(d.Spec.Replicas, 1) != o.Spec.Replicas:
		o.reportControllerLag(fmt.Sprintf("Deployment %s differs from it in replicas", d.Name))
		return false
	case behind:
		o.reportControllerLag("its status is of an earlier generation")
		return false
	default:
		return !unresolved
	}
}

// currentDeployment picks the Deployment that substrate's controller keeps. An upgrade of substrate
// may give it another name, and leave the earlier one behind.
func (o *evaluator) currentDeployment(pool substrate.Pool) (current *appsv1.Deployment, others []appsv1.Deployment) {
	differences := func(d *appsv1.Deployment) (n int) {
		if pool.Missing(&d.Spec.Template) != "" {
			n++
		}
		if ptr.Deref(d.Spec.Replicas, 1) != o.Spec.Replicas {
			n++
		}
		return n
	}
	sorted := slices.SortedFunc(slices.Values(o.Pool.Deployments), func(a, b appsv1.Deployment) int {
		return cmp.Or(cmp.Compare(differences(&a), differences(&b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return &sorted[0], sorted[1:]
}

// staleWorkers counts the pods of the pool's other Deployments. Actors may run in those pods, so the agent doesn't stop them.
func (o *evaluator) staleWorkers(current *appsv1.Deployment, others []appsv1.Deployment) (pods int32) {
	for i := range others {
		d := &others[i]
		if pods += d.Status.Replicas; ptr.Deref(d.Spec.Replicas, 1) > 0 && d.DeletionTimestamp == nil {
			o.addPoolProblem(v1alpha1.ProblemStaleDeployment, "Substrate now runs the pool as Deployment %s, and has left %s running. "+
				"Once its workers can go, delete it on the spoke: kubectl delete deployment %[2]s -n %s", current.Name, d.Name, d.Namespace)
		}
	}
	return pods
}

func (o *evaluator) reportControllerLag(symptom string) {
	if o.elapsed(o.FirstSeen, substrateDelay) {
		o.creationRefused = true
		o.addPoolProblem(v1alpha1.ProblemNoController,
			"The ate.dev WorkerPool is applied, and %s. Is substrate's controller running on the spoke? If so, see its log.", symptom)
	}
}

func (o *evaluator) addPoolProblem(reason, format string, args ...any) {
	o.problems = append(o.problems, v1alpha1.Problem{Reason: reason, Count: 1, Message: fmt.Sprintf(format, args...)})
}
