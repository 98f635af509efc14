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

// writesDuring is requestsDuring without the reads.
func writesDuring(clusters []*fleet.Cluster, do func() error) ([]audit.Requests, error) {
	all, err := requestsDuring(clusters, do)
	for i := range all {
		all[i] = all[i].Where(isWrite)
	}
	return all, err
}

func isWrite(r audit.Request) bool { return !r.Reads() }

// requestsDuring returns, for each cluster, the requests by Flotilla or for its kinds while do ran, but for Leases.
func requestsDuring(clusters []*fleet.Cluster, do func() error) ([]audit.Requests, error) {
	marks, requests := make([]audit.Mark, len(clusters)), make([]audit.Requests, len(clusters))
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
		var err error
		if requests[i], err = cluster.Audit.Since(marks[i]); err != nil {
			return nil, err
		}
	}
	return requests, nil
}

// breakdown gives the requests for each verb and resource, for one of that many workloads.
func breakdown(requests audit.Requests, workloads int) string {
	counts := map[string]float64{}
	for _, r := range requests {
		counts[r.Verb+" "+path.Join(r.Resource, r.Subresource)]++
	}
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %s", resource, amount(counts[resource]/float64(workloads), "")))
	}
	return strings.Join(parts, ", ")
}
