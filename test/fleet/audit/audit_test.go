package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

func TestSinceReadsOnlyWholeEntries(t *testing.T) {
	const (
		beat   = `{"verb":"update","user":{"username":"agent"},"objectRef":{"resource":"leases","name":"l"}}` + "\n"
		report = `{"verb":"patch","user":{"username":"agent"},"objectRef":{"resource":"bundles","subresource":"status","name":"b"}}` + "\n"
		order  = `{"verb":"patch","user":{"username":"hub"},"objectRef":{"resource":"bundles","name":"b"},"responseStatus":{"code":200}}` + "\n"
		whole  = beat + report + order + `{"verb":"cre`
	)
	for marked, want := range map[int]int{0: 3, 10: 2, len(beat): 2, len(beat) + 1: 1, len(whole): 0} {
		log := audit.Log{Path: filepath.Join(t.TempDir(), "audit.log")}
		if err := os.WriteFile(log.Path, []byte(whole[:marked]), 0o600); err != nil {
			t.Fatal(err)
		}
		mark, err := log.Mark()
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(log.Path, []byte(whole), 0o600); err != nil {
			t.Fatal(err)
		}
		writes, err := log.Since(mark)
		if err != nil || len(writes) != want {
			t.Fatalf("from byte %d, got %v (%v), want %d writes", marked, writes, err, want)
		}
		if marked > 0 {
			continue
		}
		if got := fmt.Sprint(writes.Except("leases", "bundles/status")); got != "[patch bundles b by hub (200)]" {
			t.Errorf("without beats and reports, got %s", got)
		}
		if got := writes.By("agent"); len(got) != 2 {
			t.Errorf("by the agent, got %v", got)
		}
	}
}
