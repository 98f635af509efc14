// Command flotilla-yt-sidecar runs in the pod of a YTsaurus exec node. With the argument "probe", it is
// that pod's readiness probe.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/internal/version"
	"github.com/flotilla-fleet/flotilla/internal/ytsidecar"
)

func main() {
	var config ytsidecar.Config
	flag.StringVar(&config.URL, "url", "", "Address of YTsaurus' HTTP proxy.")
	flag.StringVar(&config.TokenFile, "token-file", "", "File with a YTsaurus token.")
	flag.StringVar(&config.CAFile, "ca-file", "", "PEM file that verifies the proxy, in place of the public authorities.")
	flag.StringVar(&config.Dir, "dir", sidecar.Dir, "Directory that is shared with the node.")
	flag.DurationVar(&config.Grace, "grace-period", 4*time.Minute, "Grace period of the pod.")
	flag.DurationVar(&config.Heartbeat, "heartbeat-period", 30*time.Second, "Time between the node's heartbeats to the masters.")
	flag.Parse()

	var err error
	switch {
	case flag.NArg() == 1 && flag.Arg(0) == "probe":
		err = ytsidecar.Probe(config.Dir)
	case flag.NArg() > 0 || config.URL == "" || config.TokenFile == "":
		err = errors.New(`give --url and --token-file, or the one argument "probe"`)
	default:
		err = run(config)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(config ytsidecar.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	log.Info("Starting", "program", "flotilla-yt-sidecar", "version", version.String())
	s, err := ytsidecar.New(config, log, time.Now)
	if err != nil {
		return err
	}
	s.Run(ctx)
	return s.Close()
}
