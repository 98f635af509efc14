package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/cli/wrap"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// chartName is what the chart calls each of its objects.
const chartName = "ci-gitlab-runner"

func upstreamChart() string {
	if upstream := os.Getenv("FLOTILLA_UPSTREAM"); upstream != "" {
		return filepath.Join(upstream, "charts", "gitlab-runner.yaml")
	}
	return ""
}

// chart compares a burst of wrapped charts with applying their objects directly.
func (b *bench) chart(ctx context.Context) error {
	if b.chartFile == "" {
		b.say("Skipped: part chart needs -chart")
		return nil
	}
	chart, err := os.ReadFile(b.chartFile)
	if err != nil {
		return err
	}
	releases := func(keys []client.ObjectKey) (texts []string) {
		for _, key := range keys {
			texts = append(texts, strings.ReplaceAll(string(chart), chartName, key.Name))
		}
		return texts
	}
	return b.onThree(ctx, "chart", "A hub and three spokes; each workload is GitLab's runner chart", func(t *three) error {
		direct, wrapped := numbered(floorNamespace, "runner", burst), numbered(tenant, "runner", burst)
		return t.compareBursts(ctx,
			func() (time.Duration, error) { return t.floor.apply(ctx, direct, releases(direct)) },
			func() (time.Duration, error) { return runWrapped(ctx, t.fleet, wrapped, releases(wrapped)) }, burstTargets{})
	})
}

// apply applies each text's objects on every spoke. It returns the time until the Deployments of those keys have a ready replica.
func (fl *floor) apply(ctx context.Context, keys []client.ObjectKey, texts []string) (time.Duration, error) {
	objects := make([][]*unstructured.Unstructured, len(texts))
	for i, text := range texts {
		documents, err := manifest.Parse(keys[i].Name, strings.NewReader(strings.ReplaceAll(text, "\n  replicas: 3\n", "\n  replicas: 1\n")))
		if err != nil {
			return 0, err
		}
		for _, d := range documents {
			d.Object.SetNamespace(keys[i].Namespace)
			objects[i] = append(objects[i], d.Object)
		}
	}
	start, n := time.Now(), len(fl.spokes)
	err := inParallel(ctx, len(keys)*n, func(ctx context.Context, i int) error {
		for _, obj := range objects[i/n] {
			if err := fl.spokes[i%n].Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj.DeepCopy()), client.FieldOwner("floor")); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return fl.await(ctx, start, keys)
}

// runWrapped creates a ManifestWorkload of each text, and returns the time until all are Ready.
func runWrapped(ctx context.Context, f *fleet.Fleet, keys []client.ObjectKey, texts []string) (time.Duration, error) {
	ready, err := watchCondition(ctx, &f.Hub.Cluster, "", &v1alpha1.ManifestWorkload{}, func(w *v1alpha1.ManifestWorkload) bool {
		return meta.IsStatusConditionTrue(w.Status.Conditions, v1alpha1.ConditionReady)
	})
	if err != nil {
		return 0, err
	}
	wrapped := make([]*wrap.Result, len(texts))
	for i, text := range texts {
		documents, err := manifest.Parse(keys[i].Name, strings.NewReader(text))
		if err == nil {
			wrapped[i], err = wrap.Wrap(documents, wrap.Options{Name: keys[i].Name, Namespace: keys[i].Namespace})
		}
		if err != nil {
			return 0, err
		}
	}
	start := time.Now()
	err = inParallel(ctx, len(keys), func(ctx context.Context, i int) (err error) {
		for _, secret := range wrapped[i].Secrets {
			err = errors.Join(err, f.Hub.Client.Create(ctx, secret))
		}
		return errors.Join(err, f.Hub.Client.Create(ctx, wrapped[i].Workload))
	})
	if err != nil {
		return 0, err
	}
	end, err := ready.await(ctx, start, keys...)
	return end.Sub(start), err
}

// manifest measures what one large ManifestWorkload on many clusters adds to the hub's memory.
func (b *bench) manifest(ctx context.Context) error {
	return b.onLarge(ctx, "manifest", b.clusters/2, b.workloads/100, func(l *largeFleet) error {
		const kibibytes = 200
		l.say("A ManifestWorkload of %d KiB on every cluster", kibibytes)
		before, err := costOf(l.hub.PID())
		if err != nil {
			return err
		}
		text := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: large}\ndata: {text: %s}\n", strings.Repeat("x", kibibytes<<10))
		l.record(ctx, "manifest-large", programProfiler(l.hub), 25*time.Second)
		took, err := runWrapped(ctx, l.fleet, []client.ObjectKey{{Namespace: late, Name: "large"}}, []string{text})
		if err != nil {
			return err
		}
		after, err := costOf(l.hub.PID())
		l.table.add(figure{"What a 200 KiB workload on all clusters adds to that", after.peak - before.peak, "MiB", new(30.0), fmt.Sprintf("Ready in %.0f s", took.Seconds())})
		return err
	})
}
