// Command standin is what every workload's pod runs on kind. It stands in for a runner, a web server, a
// worker and ytserver-node, whose flags it ignores.
//
//	standin             answers HTTP with its pod's name, until SIGTERM
//	standin get URL     prints what that address answers
//	standin queue       hands out jobs, and counts them
//	standin work QUEUE STORE SECRET  takes 20-second jobs, and needs the URL STORE and that Secret to finish one
//	standin post PATH JSON  creates an object at its cluster's API server, as its service account
//	standin crash TEXT  logs many lines and then TEXT, and exits with code 42
//	standin count       logs a numbered line 50 times a second, while it answers HTTP
//	standin ytproxy     serves the double of YTsaurus, whose one token is "secret-token"
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const timeout = 5 * time.Second

// addresses are a Runner's default, the examples' and an exec node's monitoring port.
var addresses = []string{":80", ":8080", ":10029"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "get":
		err = get(ctx, args[1])
	case len(args) == 3 && args[0] == "post":
		err = callAPI(ctx, http.MethodPost, args[1], args[2])
	case len(args) == 1 && args[0] == "queue":
		err = serveQueue(ctx)
	case len(args) == 4 && args[0] == "work":
		err = work(ctx, args[1], args[2], args[3])
	case len(args) == 2 && args[0] == "crash":
		crash(args[1])
	case len(args) == 1 && args[0] == "count":
		go count()
		err = serve(ctx)
	case len(args) == 1 && args[0] == "ytproxy":
		err = serveYtsaurus(ctx)
	case os.Getenv(clusterVariable) != "":
		err = runExecNode(ctx)
	default:
		err = serve(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(ctx context.Context) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) })
	failed := make(chan error, len(addresses))
	for _, address := range addresses {
		server := &http.Server{Addr: address, Handler: answer, ReadHeaderTimeout: timeout}
		go func() { failed <- server.ListenAndServe() }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

func get(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// crash logs more than a status can hold, so that only a reader of the log's end sees the last words.
func crash(lastWords string) {
	for step := range 200 {
		fmt.Printf("starting, step %d\n", step)
	}
	fmt.Println(lastWords)
	os.Exit(42)
}

func count() {
	for line, tick := 0, time.Tick(20*time.Millisecond); ; line++ {
		fmt.Printf("line %d\n", line)
		<-tick
	}
}
