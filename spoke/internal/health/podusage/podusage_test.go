package podusage_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/podusage"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func amounts(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

func container(name, cpu, memory string) corev1.Container {
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: amounts(cpu, memory)}}
}

// newPod started age ago, and its Ready condition changed after that much of its life.
func newPod(age, changedAfter time.Duration, ready corev1.ConditionStatus) corev1.Pod {
	started := now.Add(-age)
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "p"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container("app", "100m", "1000")}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &metav1.Time{Time: started}, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.NewTime(started.Add(changedAfter))},
		}},
	}
}

func sampleOf(containers ...podusage.ContainerSample) map[string]podusage.Sample {
	return map[string]podusage.Sample{"p": {Time: now.Add(-5 * time.Second), Window: 15 * time.Second, Containers: containers}}
}

func TestEachPodIsInOneGroup(t *testing.T) {
	const yes, no = corev1.ConditionTrue, corev1.ConditionFalse
	edited := func(edit func(*corev1.Pod)) corev1.Pod {
		pod := newPod(time.Hour, time.Second, yes)
		edit(&pod)
		return pod
	}
	settled := newPod(time.Hour, time.Second, yes)
	sampled := sampleOf(podusage.ContainerSample{Name: "app", Usage: amounts("49000001n", "700")})
	onlyCPU := sampleOf(podusage.ContainerSample{Name: "app", Usage: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m")}})
	for name, c := range map[string]struct {
		pod         corev1.Pod
		samples     map[string]podusage.Sample
		cpu, memory string
	}{
		"ready":                         {settled, sampled, "ready", "ready"},
		"no sample":                     {settled, nil, "missing", "missing"},
		"a sample of no container":      {settled, sampleOf(), "missing", "missing"},
		"a sample of one resource":      {settled, onlyCPU, "ready", "missing"},
		"starting":                      {newPod(time.Minute, 0, no), sampled, "unready", "ready"},
		"starting, with no sample":      {newPod(time.Minute, 0, no), nil, "missing", "missing"},
		"ready within the window":       {newPod(time.Minute, 41*time.Second, yes), sampled, "unready", "ready"},
		"ready as the window began":     {newPod(time.Minute, 40*time.Second, yes), sampled, "ready", "ready"},
		"young, and unready again":      {newPod(299*time.Second, time.Minute, no), sampled, "unready", "ready"},
		"older, and unready again":      {newPod(300*time.Second, 30*time.Second, no), sampled, "ready", "ready"},
		"older, and never ready":        {newPod(300*time.Second, 29*time.Second, no), sampled, "unready", "ready"},
		"older, and ready a moment ago": {newPod(time.Hour, time.Hour-time.Second, yes), sampled, "ready", "ready"},
		"no start time":                 {edited(func(p *corev1.Pod) { p.Status.StartTime = nil }), sampled, "unready", "ready"},
		"no condition":                  {edited(func(p *corev1.Pod) { p.Status.Conditions = nil }), sampled, "unready", "ready"},
		"pending":                       {edited(func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending }), nil, "unready", "unready"},
		"terminating":                   {edited(func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now} }), sampled, "", ""},
		"failed":                        {edited(func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }), sampled, "", ""},
		"succeeded":                     {edited(func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }), nil, "", ""},
	} {
		in := func(group string, requests, usage int64) v1alpha1.ResourceUsage {
			one := v1alpha1.PodGroup{Pods: 1, Requests: requests}
			return map[string]v1alpha1.ResourceUsage{"ready": {Usage: usage, Ready: one}, "unready": {Unready: one}, "missing": {Missing: one}}[group]
		}
		want := []v1alpha1.UsageEntry{{Bundle: "b", CPU: in(c.cpu, 100, 50), Memory: in(c.memory, 1000, 700)}}
		if diff := cmp.Diff(want, podusage.Entries("b", &v1alpha1.UsageRequest{}, []corev1.Pod{c.pod}, c.samples, now)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRequestsAndContainers(t *testing.T) {
	app, proxy, setUp := container("app", "100m", "1"), container("proxy", "20m", "1"), container("set-up", "4", "1")
	proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	withSidecar := corev1.PodSpec{Containers: []corev1.Container{app}, InitContainers: []corev1.Container{setUp, proxy}}
	unrequested := corev1.PodSpec{Containers: []corev1.Container{app, {Name: "proxy"}}}
	podLevel := unrequested
	podLevel.Resources = &corev1.ResourceRequirements{Requests: amounts("2", "1")}
	samples := sampleOf(podusage.ContainerSample{Name: "app", Usage: amounts("50m", "1")}, podusage.ContainerSample{Name: "proxy", Usage: amounts("7m", "1")})
	// Each case has two equal pods.
	ready := func(usage, requests int64, noRequest string) v1alpha1.ResourceUsage {
		return v1alpha1.ResourceUsage{Usage: usage, Ready: v1alpha1.PodGroup{Pods: 2, Requests: requests}, NoRequest: noRequest}
	}
	for name, c := range map[string]struct {
		spec      corev1.PodSpec
		container string
		want      v1alpha1.ResourceUsage
	}{
		"a sidecar counts, and set-up doesn't": {withSidecar, "", ready(114, 240, "")},
		"one container":                        {withSidecar, "app", ready(100, 200, "")},
		"the sidecar":                          {withSidecar, "proxy", ready(14, 40, "")},
		"no such container":                    {withSidecar, "other", v1alpha1.ResourceUsage{Missing: v1alpha1.PodGroup{Pods: 2}}},
		"no request":                           {unrequested, "", ready(114, 200, "proxy")},
		"no request elsewhere":                 {unrequested, "app", ready(100, 200, "")},
		"a pod-level request":                  {podLevel, "", ready(114, 4000, "")},
		"which no container has":               {podLevel, "proxy", ready(14, 0, "proxy")},
		"an absurd request":                    {corev1.PodSpec{Containers: []corev1.Container{container("app", "9e18", "1")}}, "", ready(114, v1alpha1.MaxUsageAmount, "")},
	} {
		pod, request := newPod(time.Hour, 0, corev1.ConditionTrue), &v1alpha1.UsageRequest{}
		if pod.Spec = c.spec; c.container != "" {
			request.Containers = []string{c.container}
		}
		last := podusage.Entries("b", request, []corev1.Pod{pod, pod}, samples, now)[len(request.Containers)]
		if diff := cmp.Diff(c.want, last.CPU); diff != "" || last.Container != c.container {
			t.Errorf("%s: container %q, %s", name, last.Container, diff)
		}
	}
}

func TestTheLargestNamespaceIsCutFirst(t *testing.T) {
	large := v1alpha1.PodGroup{Pods: v1alpha1.MaxUsagePods, Requests: v1alpha1.MaxUsageAmount}
	for limit, usage := range map[string]v1alpha1.ResourceUsage{"entries": {}, "bytes": {Ready: large, Unready: large, Missing: large}} {
		bundle := func(namespace string, i int) podusage.Bundle {
			entry := v1alpha1.UsageEntry{Bundle: fmt.Sprint(namespace, i), CPU: usage, Memory: usage}
			return podusage.Bundle{Namespace: namespace, Entries: []v1alpha1.UsageEntry{entry, entry, entry}}
		}
		var bundles []podusage.Bundle
		for i := range 2000 {
			bundles = append(bundles, bundle("a", i))
		}
		entries, omitted := podusage.Limit(append(bundles, bundle("z", 1), bundle("z", 2)))
		data, err := json.Marshal(v1alpha1.UsageReportStatus{Entries: entries})
		full := len(entries) > v1alpha1.MaxUsageEntries-3 || len(data) > v1alpha1.MaxUsageBytes*99/100
		if err != nil || !full || len(entries) > v1alpha1.MaxUsageEntries || len(data) > v1alpha1.MaxUsageBytes || len(entries) != 3*(2002-int(omitted)) {
			t.Errorf("%s: %d entries in %d bytes, with %d Bundles omitted: %v", limit, len(entries), len(data), omitted, err)
		}
		if !slices.ContainsFunc(entries, func(e v1alpha1.UsageEntry) bool { return e.Bundle == "z2" }) {
			t.Errorf("%s: the small namespace was cut", limit)
		}
	}
}
