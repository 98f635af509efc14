package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

const (
	// maxPoolVersions bounds the number of discovery calls.
	maxPoolVersions = 8
	// maxSchemaBytes bounds the OpenAPI document of ate.dev.
	maxSchemaBytes = 16 << 20
)

// poolSchema holds the fields of the spoke's ate.dev WorkerPool, as they were last read.
type poolSchema struct {
	mu     sync.Mutex
	fields []string
	// etag identifies the OpenAPI document that fields came from. failure is the last error that was logged.
	etag, failure string
}

// WorkerPoolAPI describes the spoke's ate.dev WorkerPool, or is nil if it serves none.
func (a *APIs) WorkerPoolAPI() *v1alpha1.WorkerPoolAPI {
	if a.PoolVersion == "" {
		return nil
	}
	a.poolSchema.mu.Lock()
	defer a.poolSchema.mu.Unlock()
	return &v1alpha1.WorkerPoolAPI{Version: a.PoolVersion, Fields: a.poolSchema.fields}
}

// probeSubstrate notices an upgrade of substrate. Another version needs another watch, and so a new connection.
func (a *APIs) probeSubstrate(ctx context.Context) error {
	version, err := a.servedPoolVersion(ctx)
	if err != nil {
		return err
	}
	if version != a.PoolVersion {
		err := errors.New("ate.dev WorkerPools were installed, removed or moved to another version")
		a.conn.Disconnect(err)
		return err
	}
	// For a second after a CRD changes, an open watch still prunes objects by the old schema, and never
	// sends them again. So list afresh before the hub hears of the new fields and writes them.
	if a.refreshPoolSchema(ctx) {
		err := errors.New("the fields of ate.dev WorkerPools have changed, or were read for the first time")
		a.conn.Disconnect(err)
		return err
	}
	return nil
}

// servedPoolVersion returns the version in which to use ate.dev WorkerPools, or "" if there is none.
// The first version wins while it is served, because pools that run were written in it.
func (a *APIs) servedPoolVersion(ctx context.Context) (string, error) {
	versions, err := listVersions(ctx, a.conn, substrate.WorkerPool.Group)
	if client.IgnoreNotFound(err) != nil {
		return "", err
	}
	if i := slices.Index(versions, substrate.FirstVersion); i > 0 {
		versions = slices.Concat(versions[i:i+1], versions[:i], versions[i+1:])
	}
	for _, version := range versions[:min(len(versions), maxPoolVersions)] {
		resources, err := listResources(ctx, a.conn, substrate.WorkerPool.WithVersion(version).GroupVersion())
		if client.IgnoreNotFound(err) != nil {
			return "", err
		}
		if hasResource(resources, "workerpools") {
			return version, nil
		}
	}
	return "", nil
}

// refreshPoolSchema reports whether the fields have changed. If it can't read them it keeps the
// previous ones, so that the failure harms no other workload.
func (a *APIs) refreshPoolSchema(ctx context.Context) (changed bool) {
	if a.PoolVersion == "" {
		return false
	}
	known := &a.poolSchema
	known.mu.Lock()
	etag := known.etag
	known.mu.Unlock()

	fields, newTag, err := a.readPoolFields(ctx, etag)
	known.mu.Lock()
	defer known.mu.Unlock()
	switch {
	case errors.Is(err, errNotModified):
	case err == nil:
		changed = !slices.Equal(known.fields, fields)
		known.fields, known.etag, known.failure = fields, newTag, ""
	case ctx.Err() == nil && err.Error() != known.failure:
		known.failure = err.Error()
		log.FromContext(ctx).Error(err, "Can't read which fields an ate.dev WorkerPool has")
	}
	return changed
}

var errNotModified = errors.New("not modified")

// readPoolFields asks OpenAPI, since the agent may not read CRDs and discovery doesn't show a change of
// fields. With the ETag, the document is sent only when it has changed.
func (a *APIs) readPoolFields(ctx context.Context, etag string) (fields []string, newTag string, err error) {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout/2)
	defer cancel()
	url := a.conn.URL("/openapi/v3/apis", substrate.WorkerPool.Group, a.PoolVersion)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url.String(), http.NoBody)
	if err != nil {
		return nil, "", err
	}
	req.Header.Set("Accept", "application/json")
	if etag != "" {
		req.Header.Set("If-None-Match", etag)
	}
	resp, err := a.conn.GetHTTPClient().Do(req)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusNotModified {
		return nil, "", errNotModified
	}
	if resp.StatusCode != http.StatusOK {
		return nil, "", fmt.Errorf("GET %s: %s", url.Path, resp.Status)
	}
	document, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxSchemaBytes))
	if err != nil {
		return nil, "", fmt.Errorf("GET %s: %w", url.Path, err)
	}
	fields, err = substrate.FieldsIn(document)
	return fields, resp.Header.Get("ETag"), err
}
