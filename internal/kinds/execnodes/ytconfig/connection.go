package ytconfig

import (
	"cmp"
	"fmt"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

const (
	masterPort      = "9010"
	masterCachePort = "9018"
)

// PrimaryMaster returns a cluster's primary cell, from primaryMaster or else from the top-level fields.
func PrimaryMaster(yt v1alpha1.RemoteYtsaurusSpec) v1alpha1.MasterCell {
	if yt.PrimaryMaster == nil {
		return v1alpha1.MasterCell{CellTag: yt.CellTag, CellID: yt.CellID, HostAddresses: yt.HostAddresses}
	}
	cell := *yt.PrimaryMaster
	cell.CellID = cmp.Or(cell.CellID, yt.CellID)
	return cell
}

func clusterConnection(name string, yt v1alpha1.RemoteYtsaurusSpec) yson.Map {
	primary := PrimaryMaster(yt)
	caches := addresses(yt.HostAddressesMasterCaches, masterCachePort)
	if yt.MasterCaches != nil {
		caches = addresses(yt.MasterCaches.HostAddresses, masterCachePort)
	}
	if len(caches) == 0 {
		caches = addresses(primary.HostAddresses, masterPort)
	}
	connection := yson.Map{
		"cluster_name":         yson.String(name),
		"primary_master":       masterCell(primary),
		"discovery_connection": yson.Map{"addresses": yson.List{}},
		"master_cache": yson.Map{
			"addresses":                     caches,
			"cell_id":                       cellID(primary),
			"enable_master_cache_discovery": yson.Bool(false),
		},
	}
	if len(yt.SecondaryMasters) > 0 {
		var cells yson.List
		for _, cell := range yt.SecondaryMasters {
			cells = append(cells, masterCell(cell))
		}
		connection["secondary_masters"] = cells
	}
	return connection
}

func masterCell(cell v1alpha1.MasterCell) yson.Map {
	masters := addresses(cell.HostAddresses, masterPort)
	var peers yson.List
	for _, address := range masters {
		peers = append(peers, yson.Map{"address": address, "voting": yson.Bool(true)})
	}
	return yson.Map{"addresses": masters, "peers": peers, "cell_id": cellID(cell)}
}

// cellID defaults to the ID that the YTsaurus operator gives its masters.
func cellID(cell v1alpha1.MasterCell) yson.String {
	const masterCellType = 601
	derived := fmt.Sprintf("65726e65-ad6b7562-%x-79747361", int64(cell.CellTag)<<16+masterCellType)
	return yson.String(cmp.Or(string(cell.CellID), derived))
}

func addresses(hosts []v1alpha1.YtsaurusHost, port string) yson.List {
	list := yson.List{}
	for _, host := range hosts {
		// The schema has already put an IPv6 address in brackets.
		list = append(list, yson.String(string(host)+":"+port))
	}
	return list
}
