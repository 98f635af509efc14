package e2e

import (
	"flag"
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// kindJourneys are the tests that also run on kind, beside those named TestOnKind. They use no Program,
// Audit, Gate or kubelet call, and name only the images of kind_test.go.
var kindJourneys = []func(*testing.T){
	TestEachKindFromApplyToDelete,
	TestDescribeSaysWhyOnEachCluster,
	TestStatefulSetRefusalsReachTheHub,
	TestRemovalWaitsOnlyForLiveClusters,
	TestAStageWaitsForApprovalOfThisRevision,
	TestADrainWithNowhereToGoRemovesNothing,
}

// raceJourneys are the tests that "make race" runs against a hub and agents with the race detector.
var raceJourneys = []func(*testing.T){
	// Apply, scale and delete.
	TestEachKindFromApplyToDelete,
	TestALabelledSecretPropagates,
	TestBundleStateFollowsAnyPods,
	TestTwentyWorkloadsAtOnceShareFourSlots,
	// Move.
	TestAMoveWaitsForEachReplacementAcrossAHubRestart,
	// Roll out.
	TestAStageWaitsForApprovalOfThisRevision,
	TestRollbackRestoresTheLastGoodRevisionAndLeavesTheSpec,
	// Fail over, and delete from a silent cluster.
	TestACutClustersShareIsReplacedAndThenRestored,
	TestRemovalWaitsOnlyForLiveClusters,
	// ManifestWorkload.
	TestOverridesPatchCarriedObjectsAndUndoRestoresThem,
	TestPruningAndRemovalWaitForPodsAndKeepClaims,
	TestACustomResourceFollowsItsCarriedDefinition,
	// Queries.
	TestATenantSeesItsPodsEventsAndLogs,
	// Push mode.
	TestAManifestWorkloadRunsInPushMode,
	TestJourneysPassWithPushAndPullMixed,
}

var onlyOldestJourneys = flag.Bool("journeys.oldest", false, "Run the journeys of make test-oldest.")

// oldestJourneys are the tests that "make test-oldest" runs on the oldest supported Kubernetes. They all use the shared fleet.
var oldestJourneys = []func(*testing.T){
	TestEachKindFromApplyToDelete,
	TestDescribeSaysWhyOnEachCluster,
	TestALabelledSecretPropagates,
	TestDriftIsRepaired,
	TestATenantSeesItsPodsEventsAndLogs,
	TestAStageWaitsForApprovalOfThisRevision,
	TestAMoveWaitsForEachReplacementAcrossAHubRestart,
	TestOverridesPatchCarriedObjectsAndUndoRestoresThem,
}

// selectTests narrows the run to those tests and patterns, unless the user has chosen tests with -run.
func selectTests(tests []func(*testing.T), patterns ...string) error {
	filter := flag.Lookup("test.run").Value
	if filter.String() != "" {
		return nil
	}
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		patterns = append(patterns, strings.TrimPrefix(path.Ext(name), "."))
	}
	return filter.Set("^(" + strings.Join(patterns, "|") + ")$")
}
