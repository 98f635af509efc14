package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

func TestRolloutRecords(t *testing.T) {
	hour := func(h int) metav1.Time { return metav1.NewTime(time.Date(2030, 1, 1, h, 0, 0, 0, time.UTC)) }
	stored := func(id string, records ...RolloutRecord) appsv1.ControllerRevision {
		r := appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: hour(0), Labels: map[string]string{v1alpha1.LabelRevision: id}}}
		if records != nil {
			if err := RolloutRecords(records).StoreOn(&r.ObjectMeta); err != nil {
				t.Fatal(err)
			}
		}
		return r
	}
	a := stored("a", RolloutRecord{Started: hour(1), ChangeCause: "one"})
	b := stored("b", RolloutRecord{Started: hour(2), ChangeCause: "two", Approvals: []Approval{{"eu", hour(3)}}})
	for _, c := range []struct {
		name, current, cause, approved string
		history                        History
		stall                          error
		// want is empty if nothing is to be written.
		want string
	}{
		{name: "a first revision", current: "a", cause: "one", want: "9 one"},
		{name: "no change", current: "b", cause: "two", history: History{a, b}},
		{name: "the annotation is removed", current: "b", history: History{a, b}},
		{name: "a cause after the edit", current: "b", cause: "late", history: History{a, b}, want: "2 late, 3 eu"},
		{name: "an earlier manifest's cause", current: "b", cause: "one", history: History{a, b}},
		{name: "the cause of a refused edit", current: "b", cause: "typo", history: History{a, b}, stall: errors.New("invalid")},
		{name: "an approval", current: "b", approved: "us", history: History{a, b}, want: "2 two, 3 eu, 9 us"},
		{name: "an approval that the planner had lost", current: "b", approved: "eu", history: History{a, b}},
		{name: "a return", current: "b", cause: "one", approved: "eu", history: History{b, a}, want: "2 two, 3 eu, 9 one, 9 eu"},
		{name: "a revision of release 1", current: "a", history: History{stored("a")}},
		{name: "a return to one", current: "a", history: History{stored("a"), b}, want: "0 , 9 "},
		{name: "many returns", current: "a", history: History{stored("a", make(RolloutRecords, 10)...), b}, want: strings.Repeat("0 , ", 9) + "9 "},
		{name: "a long cause", current: "a", cause: "\x1b" + strings.Repeat("x", 600), want: "9 " + strings.Repeat("x", 509) + "…"},
	} {
		w := &v1alpha1.Runner{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationChangeCause: c.cause}}}
		s := &Snapshot{Request: Request{Workload: w}, History: c.history, Current: &revision.Revision{ID: c.current}, Stall: c.stall}
		var entries []string
		if records, changed := s.Rollouts(&plan.Result{ApprovedStage: c.approved}, hour(9).Time); changed {
			for _, r := range records {
				entries = append(entries, fmt.Sprint(r.Started.UTC().Hour(), " ", r.ChangeCause))
				for _, approval := range r.Approvals {
					entries = append(entries, fmt.Sprint(approval.Time.UTC().Hour(), " ", approval.Stage))
				}
			}
		}
		if got := strings.Join(entries, ", "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestARollbackOfRelease1GetsNoFalseTime(t *testing.T) {
	failed := plan.State{Progress: plan.Progress{Failure: plan.Failure{Cluster: "eu-1"}}}
	history := History{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelRevision: "a"}}}}
	// A halted rollout is rolled back when onFailure is edited.
	for phase, want := range map[v1alpha1.RolloutPhase]bool{v1alpha1.RolloutRolledBack: false, v1alpha1.RolloutHalted: true} {
		w := &v1alpha1.Runner{}
		w.FleetStatus().Rollout = &v1alpha1.RolloutStatus{Phase: phase}
		s := &Snapshot{Request: Request{Workload: w}, History: history, Current: &revision.Revision{ID: "a"}, state: failed}
		if _, recorded := s.Rollouts(&plan.Result{RolledBack: true, State: failed}, time.Now()); recorded != want {
			t.Errorf("after %s, a rollback is recorded: %t, want %t", phase, recorded, want)
		}
	}
}
