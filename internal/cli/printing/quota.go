package printing

import (
	"cmp"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// quotaTable has a row for each limit.
func quotaTable(quotas []view.Quota, withNamespace bool, s screen.Screen) []screen.Line {
	type row struct {
		view.QuotaUse
		name, clusters, state string
	}
	var rows []row
	selective := false
	for _, q := range quotas {
		r := row{name: q.Name, clusters: cmp.Or(q.Clusters, "all"), state: q.State}
		if selective = selective || q.Clusters != ""; withNamespace {
			r.name = q.Namespace + "/" + q.Name
		}
		for _, r.QuotaUse = range q.Uses {
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 {
		return nil
	}
	type column = screen.Column[row]
	columns := []column{
		{Title: "QUOTA", Cell: func(r row) screen.Line { return screen.Plain.Text(r.name) }},
		{Title: "RESOURCE", Cell: func(r row) screen.Line { return screen.Plain.Text(r.Resource) }},
		{Title: "USED", Cell: func(r row) screen.Line {
			return screen.Join(" ", screen.Bar(r.Percent, 100, screen.Plain), screen.Plain.Textf("%s/%s", r.Used, r.Hard))
		}},
		{Title: "STATUS", Cell: func(r row) screen.Line { return stateText(r.state) }},
	}
	if selective {
		columns = append(columns, column{Title: "CLUSTERS", Show: screen.IfFits, Cell: func(r row) screen.Line { return screen.Plain.Text(r.clusters) }})
	}
	return screen.Table(s, columns, rows)
}
