package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/query"
)

func init() { register(logsCommand) }

// timestampLayout is the kubelet's, with a fixed width.
const timestampLayout = "2006-01-02T15:04:05.000000000Z07:00"

type logsFlags struct {
	query.LogRequest

	tail                int64
	allPods, timestamps bool
	maxRequests         int
}

func logsCommand(a *app) *cobra.Command {
	var l logsFlags
	cmd := a.withQueryTarget(&cobra.Command{
		Use:   "logs KIND/NAME",
		Short: "Print the log of a workload's pod, from any cluster",
		Long: `Print a container's log. With no --pod, it picks a troubled pod and says which.
It needs the edit role at the hub, and spokes that were joined with --logs.

--follow ends with the container. It waits out a cluster that can't be reached,
and then goes on from the line where it stopped. Control characters are printed
as escapes, such as \x1b.`,
		Example: `  # Why a pod keeps crashing
  kubectl flotilla logs runner/ci -n team --previous

  # Follow one pod
  kubectl flotilla logs runner/ci --on eu-1 --pod ci-6d4f9-x2k8p -f

  # The last lines of every pod
  kubectl flotilla logs runner/ci --all-pods --tail 10`,
		PreRunE: func(*cobra.Command, []string) error { return l.check() },
	}, func(ctx context.Context, t *queryTarget) error {
		if l.Cluster = t.on; l.allPods {
			return l.printAll(ctx, a, t)
		}
		return t.Logs(ctx, &t.workload, l.LogRequest, l.printer(a, &sync.Mutex{}))
	})
	flags := cmd.Flags()
	flags.StringVar(&l.Pod, "pod", "", "The pod's `name`")
	flags.StringVarP(&l.Container, "container", "c", "", "The container's `name`")
	flags.BoolVarP(&l.Previous, "previous", "p", false, "Print the log of the run before the last restart")
	flags.Int64Var(&l.tail, "tail", -1, "Print only that many `lines` from the end")
	flags.DurationVar(&l.Since, "since", 0, "Print only the lines that are newer, as in 5m")
	flags.BoolVarP(&l.Follow, "follow", "f", false, "Keep printing new lines")
	flags.BoolVar(&l.timestamps, "timestamps", false, "Start each line with its time")
	flags.BoolVar(&l.allPods, "all-pods", false, "Print every pod's log, with a prefix on each line")
	flags.IntVar(&l.maxRequests, "max-log-requests", 5, "The most `pods` that --all-pods follows")
	return cmd
}

func (l *logsFlags) check() error {
	switch {
	case l.tail < -1:
		return usageErrorf("--tail must be 0 or more, or -1 for all lines")
	case l.Since < 0:
		return usageErrorf("--since must be more than 0, as in 5m")
	case l.allPods && l.Pod != "":
		return usageErrorf("give --pod or --all-pods, not both")
	case l.maxRequests < 1 || l.maxRequests > podquery.MaxOpen:
		return usageErrorf("--max-log-requests must be from 1 to %d, which is all that a namespace may have open", podquery.MaxOpen)
	case l.tail >= 0:
		l.Tail = &l.tail
	}
	return nil
}

// printAll prints the pods one after another, or with --follow all at once. One pod's failure stops no other's log.
func (l *logsFlags) printAll(ctx context.Context, a *app, t *queryTarget) error {
	all, err := t.Pods(ctx, &t.workload, t.on)
	switch {
	case err != nil:
		return err
	case len(all.Pods)+len(all.Failures) == 0:
		return fmt.Errorf("%s has no pods. %s", t.workload.Argument(), t.workload.Message)
	case l.Follow && len(all.Pods) > l.maxRequests:
		return fmt.Errorf("there are %d pods, and --max-log-requests is %d: raise it, or choose a cluster with --on", len(all.Pods), l.maxRequests)
	}
	for _, warning := range all.Warnings {
		printLinef(a.ErrOut, "Warning: %s", warning)
	}
	var (
		group  errgroup.Group
		output sync.Mutex
		failed atomic.Int32
	)
	warn := func(err error) {
		output.Lock()
		defer output.Unlock()
		if err != nil && ctx.Err() == nil {
			failed.Add(1)
			a.printError(err)
		}
	}
	warn(incomplete(all.Failures))
	if !l.Follow {
		group.SetLimit(1)
	}
	for _, pod := range all.Pods {
		request := l.LogRequest
		request.Cluster, request.Pod = pod.Cluster, pod.Name
		group.Go(func() error {
			warn(t.Logs(ctx, &t.workload, request, l.printer(a, &output)))
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil || failed.Load() == 0 {
		return err
	}
	return errors.New("some logs are missing, for the reasons above")
}

// printer prints one container's log. Only its lines go to standard output.
func (l *logsFlags) printer(a *app, output *sync.Mutex) func(view.LogChunk) error {
	introduced := l.allPods
	return func(chunk view.LogChunk) error {
		var prefix string
		if l.allPods {
			prefix = fmt.Sprintf("[%s/%s/%s] ", chunk.Cluster, chunk.Pod, chunk.Container)
		}
		var lines bytes.Buffer
		for _, line := range chunk.Lines {
			if lines.WriteString(prefix); l.timestamps {
				lines.WriteString(line.Time.Format(timestampLayout) + " ")
			}
			lines.WriteString(line.Text + "\n")
		}
		output.Lock()
		defer output.Unlock()
		if !introduced && (l.Cluster == "" || l.Pod == "" || l.Container == "" && len(chunk.Containers) > 1) {
			printLinef(a.ErrOut, "%s", introduce(chunk))
		}
		if introduced = true; chunk.Note != "" {
			printLinef(a.ErrOut, "%s%s", prefix, chunk.Note)
		}
		_, err := lines.WriteTo(a.Out)
		return err
	}
}

// introduce says which pod and container were picked.
func introduce(chunk view.LogChunk) string {
	sentence := fmt.Sprintf("Pod %s on %s", chunk.Pod, chunk.Cluster)
	if chunk.Problem != "" {
		sentence += " (" + chunk.Problem + ")"
	}
	if len(chunk.Containers) > 1 {
		sentence += fmt.Sprintf(", container %s of %s", chunk.Container, strings.Join(chunk.Containers, ", "))
	}
	return sentence + ":"
}
