package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"
)

const jobLength = 20 * time.Second

// serveQueue counts, for each namespace, the jobs that its workers have taken and finished.
func serveQueue(ctx context.Context) error {
	type counts struct{ Taken, Finished int }
	var mu sync.Mutex
	jobs, mux := map[string]counts{}, http.NewServeMux()
	for path, change := range map[string]counts{"/take/": {Taken: 1}, "/finish/": {Finished: 1}, "/jobs/": {}} {
		mux.HandleFunc(path+"{namespace}", func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			namespace := r.PathValue("namespace")
			jobs[namespace] = counts{jobs[namespace].Taken + change.Taken, jobs[namespace].Finished + change.Finished}
			_ = json.NewEncoder(w).Encode(jobs[namespace])
		})
	}
	server := &http.Server{Addr: ":8080", Handler: mux, ReadHeaderTimeout: timeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// work takes one job after another. Once it is told to stop, it finishes the job that it has.
func work(stop context.Context, queue, store, secret string) error {
	ctx := context.WithoutCancel(stop)
	namespace, err := os.ReadFile(account + "namespace")
	if err != nil {
		return err
	}
	tell := func(what string) error { return get(ctx, fmt.Sprintf("%s/%s/%s", queue, what, namespace)) }
	needs := func() error {
		return errors.Join(get(ctx, store), callAPI(ctx, http.MethodGet, fmt.Sprintf("/api/v1/namespaces/%s/secrets/%s", namespace, secret), ""))
	}
	// A Service answers only some time after it is made.
	for stop.Err() == nil && errors.Join(needs(), tell("jobs")) != nil {
		time.Sleep(time.Second) //nolint:forbidigo // It polls, as a real worker would.
	}
	for stop.Err() == nil {
		if err := tell("take"); err != nil {
			return err
		}
		time.Sleep(jobLength) //nolint:forbidigo // This is the job.
		if err := needs(); err != nil {
			fmt.Fprintln(os.Stderr, "A job is lost:", err)
		} else if err := tell("finish"); err != nil {
			return err
		}
	}
	return nil
}
