package main

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

// writesDuring returns, for each cluster, the writes other than to Leases that it was asked for while do ran.
func writesDuring(clusters []*fleet.Cluster, do func() error) ([]audit.Writes, error) {
	marks, writes := make([]audit.Mark, len(clusters)), make([]audit.Writes, len(clusters))
	for i, cluster := range clusters {
		var err error
		if marks[i], err = cluster.Audit.Mark(); err != nil {
			return nil, err
		}
	}
	if err := do(); err != nil {
		return nil, err
	}
	for i, cluster := range clusters {
		all, err := cluster.Audit.Since(marks[i])
		if err != nil {
			return nil, err
		}
		writes[i] = all.Except("leases")
	}
	return writes, nil
}

// breakdown gives the writes to each resource, for one of that many workloads.
func breakdown(writes audit.Writes, workloads int) string {
	counts := map[string]float64{}
	for _, w := range writes {
		counts[path.Join(w.Resource, w.Subresource)]++
	}
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %s", resource, amount(counts[resource]/float64(workloads), "")))
	}
	return strings.Join(parts, ", ")
}
