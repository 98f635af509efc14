package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

// clusterVariable has the URL of the double. With it, the stand-in plays an exec node of that cluster.
const clusterVariable = "STANDIN_YTSAURUS"

// serveYtsaurus serves the double on port 80, with short periods. Under /control, it takes the nodes' and the test's
// commands, and answers each with the report on a node.
func serveYtsaurus(ctx context.Context) error {
	cluster := ytproxy.New(ytproxy.Options{
		Now: time.Now, Users: map[string]string{"secret-token": "robot"},
		Heartbeat: time.Second, Lease: 2 * time.Second, Startup: time.Second, InterruptionTimeout: 8 * time.Second,
	})
	mux := http.NewServeMux()
	mux.Handle("/api/", cluster)
	mux.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/control/{command}/{argument}", func(w http.ResponseWriter, r *http.Request) {
		argument := r.PathValue("argument")
		switch r.PathValue("command") {
		case "start":
			cluster.Start(argument)
		case "exit":
			cluster.Exit(argument)
		case "fault":
			cluster.SetFault(ytproxy.Fault(strings.TrimPrefix(argument, "healthy")))
		case "hold":
			cluster.AddRequest(argument, ytproxy.Request{Type: "disable_write_sessions", User: "admin", Comment: "mine"})
		case "job":
			if !cluster.StartJob(argument, time.Hour) {
				w.WriteHeader(http.StatusConflict)
			}
		}
		_ = json.NewEncoder(w).Encode(cluster.Report(argument))
	})
	server := &http.Server{Addr: ":80", Handler: mux, ReadHeaderTimeout: timeout}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// runExecNode behaves as ytserver-node does: it answers its probe whether or not it can register, and exits at once on SIGTERM.
func runExecNode(ctx context.Context) error {
	host, err := exec.CommandContext(ctx, "hostname", "-f").Output()
	if err != nil {
		return err
	}
	tell := func(ctx context.Context, command string) error {
		return get(ctx, os.Getenv(clusterVariable)+"/control/"+command+"/"+strings.TrimSpace(string(host))+":9029")
	}
	started := make(chan bool)
	go func() {
		for retry := time.Tick(time.Second); ctx.Err() == nil; <-retry {
			if tell(ctx, "start") == nil {
				started <- true
				return
			}
		}
		started <- false
	}()
	if err := serve(ctx); err != nil || !<-started {
		return err
	}
	return tell(context.WithoutCancel(ctx), "exit")
}
