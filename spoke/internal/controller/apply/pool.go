package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// preparePools fails each ate.dev WorkerPool that substrate couldn't run, because the API server accepts a pool that
// makes an invalid Deployment. It annotates each valid pool with the fields that this edit removes.
func (s *renderedSteps) preparePools(ctx context.Context, objects []*object) {
	for _, o := range objects {
		if o.err != nil || o.gvk().GroupKind() != substrate.WorkerPool {
			continue
		}
		if reason, why := s.preparePool(ctx, o); reason != "" {
			o.err = errors.New(why)
			s.addProblem(reason, why)
			s.requeueAfter(pollInterval)
		}
	}
}

func (s *renderedSteps) preparePool(ctx context.Context, o *object) (reason, why string) {
	if fields := substrate.Unserved(o.want, s.spoke.WorkerPoolAPI()); fields != "" {
		return v1alpha1.ProblemUnsupportedField, fmt.Sprintf(
			"Substrate's WorkerPool on the spoke has no %s. Upgrade substrate there, or take that out with an override for this cluster.", fields)
	}
	pool, err := substrate.Read(o.want)
	if err != nil {
		return v1alpha1.ProblemApplyFailed, err.Error()
	}
	if live, ok := o.live.(*unstructured.Unstructured); ok {
		// A pool that doesn't decode never reached a Deployment, so it has left no fields there.
		before, _ := substrate.Read(live)
		if removed := pool.Removed(before, live.GetAnnotations()[substrate.RemovedAnnotation]); removed != "" {
			o.want.SetAnnotations(mergeMaps(o.want.GetAnnotations(), map[string]string{substrate.RemovedAnnotation: removed}))
		}
		if live.GetAnnotations()[hashAnnotation] == o.hash {
			return "", ""
		}
		if before.Class != pool.Class && s.rejectedAsImmutable(ctx, o) {
			return v1alpha1.ProblemImmutableField, fmt.Sprintf("The sandbox class is immutable in this spoke's substrate, and can't go from %s to %s. "+
				"Undo the change, and create a pool of the new class under another name.", before.Class, pool.Class)
		}
	}
	if errs := s.validatePodTemplate(ctx, o.Name, pool); errs != "" {
		return v1alpha1.ProblemApplyFailed, "The spoke would refuse the pool's Deployment: " + errs
	}
	return "", ""
}

func (s *renderedSteps) rejectedAsImmutable(ctx context.Context, o *object) bool {
	_, err := s.serverSideApply(ctx, o, client.DryRunAll)
	return apierrors.IsInvalid(err) && immutableFieldError.MatchString(err.Error())
}

// poolFields turns field paths in a Deployment into the matching paths in a pool.
var poolFields = strings.NewReplacer(
	"spec.template.spec.containers[0].image", "the image", "spec.template.spec.containers[0]", "spec.template",
	"spec.template.spec.affinity", "spec.template", "spec.template.spec", "spec.template", "spec.template.metadata", "spec.template")

// validatePodTemplate dry-runs the part of the Deployment that substrate copies from the pool, and returns the
// validation errors. It ignores other errors, such as a policy's, which may not apply to the complete Deployment.
func (s *renderedSteps) validatePodTemplate(ctx context.Context, name string, pool substrate.Pool) string {
	selector, template := map[string]string{substrate.PoolLabel: name}, pool.PodTemplate()
	template.Labels = mergeMaps(template.Labels, selector)
	err := s.writer().Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace(), Name: name},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template},
	}, client.DryRunAll)
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || statusErr.ErrStatus.Details == nil {
		return ""
	}
	var errs []string
	for _, cause := range statusErr.ErrStatus.Details.Causes {
		if strings.HasPrefix(cause.Field, "spec.template.") {
			errs = append(errs, poolFields.Replace(cause.Field)+": "+cause.Message)
		}
	}
	// The API server lists a map's errors in random order. Sort them, so that the status doesn't change each time.
	slices.Sort(errs)
	return strings.Join(errs, "; ")
}

// awaitsNativePool reports whether an ate.dev WorkerPool has fewer ready workers than the
// share. Until it has enough, the Deployment that it replaces stays.
func (s *renderedSteps) awaitsNativePool(objects []*object) bool {
	i := slices.IndexFunc(objects, func(o *object) bool { return o.gvk().GroupKind() == substrate.WorkerPool })
	// Substrate releases with ateomImage give their Deployment the same name as Flotilla's, so the two can't run side by side.
	if i < 0 || objects[i].field("spec", "ateomImage") != "" {
		return false
	}
	ready := int32(0)
	for i := range s.pods {
		if pod := &s.pods[i]; inspect.TemplateHash(pod) == "" && pod.DeletionTimestamp == nil && inspect.PodReady(pod) {
			ready++
		}
	}
	return ready < s.bundle.Spec.Replicas
}
