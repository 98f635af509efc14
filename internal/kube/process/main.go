package process

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/flotilla-fleet/flotilla/internal/version"
)

// Flags holds the values of the flags that both programs have.
type Flags struct {
	LeaderElect    bool
	HealthAddress  string
	MetricsAddress string
	ProfileAddress string
}

// Main parses the command line, sets up logging and calls run until a signal arrives.
// The caller defines its own flags first.
func Main(program string, run func(context.Context, *rest.Config, Flags) error) {
	var flags Flags
	flag.BoolVar(&flags.LeaderElect, "leader-elect", true, "Act only while holding the leader lease.")
	flag.StringVar(&flags.HealthAddress, "health-address", ":8081", `Address that serves /healthz and /readyz; "0" for none.`)
	flag.StringVar(&flags.MetricsAddress, "metrics-address", "0", `Address that serves /metrics, such as ":8080"; "0" for none.`)
	flag.StringVar(&flags.ProfileAddress, "profile-address", "0", `Address that serves /debug/pprof to anyone, such as "localhost:6060"; "0" for none.`)
	verbosity := flag.Int("v", 0, "Log verbosity.")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "%s takes only flags, and got %q\n", program, flag.Arg(0))
		os.Exit(2)
	}

	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-*verbosity)}))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	logger.Info("Starting", "program", program, "version", version.String())

	cfg, err := config.GetConfig()
	if err == nil {
		ctx := signals.SetupSignalHandler()
		if os.Getenv("GOGC") == "" {
			go tuneCollector(ctx)
		}
		err = run(ctx, cfg, flags)
	}
	if err != nil {
		logger.Error(err, "Stopping")
		os.Exit(1)
	}
}
