package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// planJob decides whether a Job is created, replaced or left alone. A Job runs once for each version of its manifest.
func (s *manifestSteps) planJob(o *object) {
	entry := s.state.entry(o.ObjectReference)
	if entry == nil || o.adopt {
		return
	}
	ran := entry.Run != nil && entry.Run.Hash == o.hash
	switch {
	case o.live != nil:
		o.replace = !ran && o.live.GetAnnotations()[hashAnnotation] != o.hash && !o.kept()
	case ran:
		entry.Run = afterDeletion(*entry.Run, s.applier.DeletedJob(s.bundle.Name, o.ObjectReference))
		o.cleanedUp = entry.Run != nil
	}
}

// afterDeletion returns the record of a deleted Job, or nil if the Job must run again. last is the Job's last version,
// or nil if the agent didn't see the deletion. In that case the result stays unknown, and the Job doesn't run twice.
func afterDeletion(run v1alpha1.JobRun, last *unstructured.Unstructured) *v1alpha1.JobRun {
	if run.Finished || last == nil || last.GetAnnotations()[hashAnnotation] != run.Hash {
		return &run
	}
	if run = runOf(last, run.Hash); !run.Finished {
		return nil
	}
	return &run
}

func runOf(job *unstructured.Unstructured, hash string) v1alpha1.JobRun {
	finished, failure := inspect.JobResult(job)
	return v1alpha1.JobRun{Hash: hash, Finished: finished, Failure: text.Line(failure, v1alpha1.MaxMessageLength/2)}
}

// recordJobRun records an applied Job's progress in the inventory. It returns the failure to report if the Job is gone.
func (s *manifestSteps) recordJobRun(o *object) (failure string) {
	entry := s.state.record(o)
	if job, ok := o.live.(*unstructured.Unstructured); ok {
		entry.Run = new(runOf(job, o.hash))
	}
	if o.cleanedUp && !entry.Run.Finished {
		return "it was deleted before the agent saw it finish, so its result is unknown. Change the Job to run it again"
	}
	if entry.Run.Failure == "" {
		return ""
	}
	return "it failed, and has been cleaned up: " + entry.Run.Failure
}
