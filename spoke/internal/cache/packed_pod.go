package cache

import (
	"encoding/json"
	"sync"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/flotilla-fleet/flotilla/internal/sizedcache"
)

// packedPod is a trimmed pod as the cache stores it. An agent has every pod of its spoke and reads few of
// them, and even an empty corev1.Pod is twice this size.
type packedPod struct {
	namespace, name, resourceVersion string
	// labels are shared with other pods. A selector can match them without unpacking.
	labels map[string]string
	// rest is the pod without those fields, in protobuf.
	rest []byte

	// Each event is read by several indexes and handlers, which share one unpacked pod until it is collected.
	mu     sync.Mutex
	recent weak.Pointer[corev1.Pod]
}

// labelSets lets the pods of one controller share their labels.
var labelSets = sizedcache.New[string, map[string]string](1 << 20)

func pack(pod *corev1.Pod) (*packedPod, error) {
	rest := *pod
	rest.Namespace, rest.Name, rest.ResourceVersion, rest.Labels = "", "", "", nil
	data, err := rest.Marshal()
	return &packedPod{
		namespace: pod.Namespace, name: pod.Name, resourceVersion: pod.ResourceVersion, labels: sharedLabels(pod.Labels), rest: data,
	}, err
}

func sharedLabels(labels map[string]string) map[string]string {
	// Encoding sorts the keys, and can't fail.
	key, _ := json.Marshal(labels)
	if known, ok := labelSets.Get(string(key)); ok {
		return known
	}
	const perMap = 384
	labelSets.Add(string(key), labels, perMap+4*len(key))
	return labels
}

// unpack returns a pod that must not be changed.
func (p *packedPod) unpack() *corev1.Pod {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pod := p.recent.Value(); pod != nil {
		return pod
	}
	pod := &corev1.Pod{}
	// The bytes come from pack.
	utilruntime.Must(pod.Unmarshal(p.rest))
	pod.Namespace, pod.Name, pod.ResourceVersion, pod.Labels = p.namespace, p.name, p.resourceVersion, p.labels
	p.recent = weak.Make(pod)
	return pod
}

// GetObjectMeta gives an informer what it needs to store the pod.
func (p *packedPod) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.namespace, Name: p.name, ResourceVersion: p.resourceVersion}
}

// unpacked converts what an informer stores or passes to a handler.
func unpacked(item any) any {
	switch item := item.(type) {
	case *packedPod:
		return item.unpack()
	case toolscache.DeletedFinalStateUnknown:
		item.Obj = unpacked(item.Obj)
		return item
	default:
		return item
	}
}
