// Package lists maps and groups slices, keeping their order.
package lists

// Map applies convert to each item. The result is never nil, so it encodes as a JSON array.
func Map[T, R any](items []T, convert func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// GroupBy splits items by key. The groups are in the order in which their keys first appear.
func GroupBy[T any](items []T, key func(T) string) [][]T {
	var all [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, ok := index[k]; !ok {
			index[k], all = len(all), append(all, nil)
		}
		all[index[k]] = append(all[index[k]], item)
	}
	return all
}
