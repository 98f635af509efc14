package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
	"github.com/flotilla-fleet/flotilla/internal/text"
)

// followJob decides whether a Job is created, replaced or left alone. It runs once for each content.
func (p *pass) followJob(o *object) {
	entry := p.memory.entry(o.ObjectReference)
	if entry == nil || o.foreign {
		return
	}
	ran := entry.Run != nil && entry.Run.Hash == o.hash
	switch {
	case o.live != nil:
		o.replace = !ran && o.live.GetAnnotations()[hashAnnotation] != o.hash && !o.kept()
	case ran:
		entry.Run = afterDeletion(*entry.Run, p.applier.DeletedJob(p.order.Name, o.ObjectReference))
		o.cleanedUp = entry.Run != nil
	}
}

// afterDeletion returns the record of a Job that is gone, or nil if it is to run again. last is its
// last version, if the agent saw it go. If not, it is taken as finished, since running twice does more harm.
func afterDeletion(run v1alpha1.JobRun, last *unstructured.Unstructured) *v1alpha1.JobRun {
	if run.Finished || last == nil || last.GetAnnotations()[hashAnnotation] != run.Hash {
		run.Finished = true
		return &run
	}
	if run = runOf(last, run.Hash); !run.Finished {
		return nil
	}
	return &run
}

func runOf(job *unstructured.Unstructured, hash string) v1alpha1.JobRun {
	finished, failure := inventory.JobResult(job)
	return v1alpha1.JobRun{Hash: hash, Finished: finished, Failure: text.Line(failure, v1alpha1.MaxMessageLength/2)}
}

// noteJob records how far an applied Job has come, and returns why it failed, if it did.
func (p *pass) noteJob(o *object) (failure string) {
	entry := p.memory.record(o)
	if job, ok := o.live.(*unstructured.Unstructured); ok {
		entry.Run = new(runOf(job, o.hash))
	}
	return entry.Run.Failure
}
