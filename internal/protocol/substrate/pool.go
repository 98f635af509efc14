// Package substrate holds what the hub and the agents both know of Agent Substrate's WorkerPool, in
// every generation of its API. It is pure.
package substrate

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// WorkerPool is substrate's own kind.
var WorkerPool = schema.GroupKind{Group: "ate.dev", Kind: "WorkerPool"}

const (
	// FirstVersion is the only version that agents of protocol 1 know.
	FirstVersion = "v1alpha1"
	// PoolLabel holds the pool's name on each of its pods.
	PoolLabel = "ate.dev/worker-pool"
	// ClassKey is both the label and the taint of nodes that are set aside for a sandbox class.
	ClassKey = "ate.dev/sandboxClass"
	// KVMDevice is what a worker of class microvm needs of its node.
	KVMDevice = "/dev/kvm"
)

// Pool is what a WorkerPool asks for, whichever generation's fields say it.
type Pool struct {
	Image      string
	Class      v1alpha1.SandboxClass
	ConfigName string

	template *v1alpha1.WorkerTemplate
}

// PoolOf reads Flotilla's fields, which include those of every generation. It shares memory with f.
func PoolOf(f *v1alpha1.WorkerPoolFields) Pool {
	p := Pool{
		Image: cmp.Or(f.WorkerImage, f.AteomImage), Class: cmp.Or(f.SandboxClass, v1alpha1.SandboxGVisor),
		ConfigName: f.SandboxConfigName, template: f.Template,
	}
	if classes := ptr.Deref(f.SandboxClasses, nil); len(classes) > 0 {
		p.Class, p.ConfigName = classes[0].Name, ptr.Deref(classes[0].ConfigRef, v1alpha1.SandboxConfigReference{}).Name
	}
	return p
}

// Read reads an ate.dev WorkerPool of any generation.
func Read(object *unstructured.Unstructured) (Pool, error) {
	var f v1alpha1.WorkerPoolFields
	spec, _ := object.Object["spec"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &f); err != nil {
		return Pool{}, fmt.Errorf("reading ate.dev WorkerPool %s: %w", object.GetName(), err)
	}
	return PoolOf(&f), nil
}

// Template returns the pool's template, or an empty one.
func (p Pool) Template() v1alpha1.WorkerTemplate {
	return ptr.Deref(p.template, v1alpha1.WorkerTemplate{})
}

// PodTemplate is what every generation's controller copies from the pool into its Deployment.
func (p Pool) PodTemplate() corev1.PodTemplateSpec {
	t := p.Template()
	spec := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:      "ateom",
			Image:     p.Image,
			Resources: corev1.ResourceRequirements{Requests: t.Resources.Requests, Limits: t.Resources.Limits},
		}},
		NodeSelector:       t.NodeSelector,
		Tolerations:        t.Tolerations,
		PriorityClassName:  t.PriorityClassName,
		ServiceAccountName: t.ServiceAccountName,
	}
	if t.NodeAffinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: t.NodeAffinity}
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: t.Labels, Annotations: t.Annotations}, Spec: spec}
}

// ClassToleration lets workers onto the nodes that are set aside for the pool's class.
func (p Pool) ClassToleration() corev1.Toleration {
	return corev1.Toleration{Key: ClassKey, Operator: corev1.TolerationOpEqual, Value: string(p.Class), Effect: corev1.TaintEffectNoSchedule}
}
