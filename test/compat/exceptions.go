package compat

// exception allows one change, given exactly as the check prints it.
type exception struct {
	release string
	area    Area
	change  string
	// reason says why no user of that release breaks.
	reason string
}

const (
	oldJoinOptions   = "github.com/flotilla-fleet/flotilla/internal/install.JoinOptions"
	joinOptions      = "github.com/flotilla-fleet/flotilla/internal/cli/install.JoinOptions"
	joinOptionsMoved = "The struct keeps every field. Its package is internal, so no other module could name the type."
)

var exceptions = []exception{
	{
		release: "release-1", area: AreaGo,
		change: "./api/v1alpha1.Protocol: value changed from 1 to 2",
		reason: "It is documented as the protocol of this version's agent, which rises. Bundles that need nothing new still ask for protocol 1.",
	},
	{
		release: "release-1", area: AreaGo,
		change: "./test/fleet.(*Spoke).Join: changed from func(context.Context, " + oldJoinOptions + ") error to func(context.Context, " + joinOptions + ") error",
		reason: joinOptionsMoved,
	},
	{
		release: "release-1", area: AreaGo,
		change: "./test/fleet.(*Spoke).JoinOptions: changed from func() " + oldJoinOptions + " to func() " + joinOptions,
		reason: joinOptionsMoved,
	},
	{
		release: "release-1", area: AreaCRDs,
		change: "WorkerPool v1alpha1 .spec.ateomImage: no longer required",
		reason: "Only a pool with the new workerImage may lack it, so every pool written for release 1 still has it.",
	},
	{
		release: "release-1", area: AreaCRDs,
		change: "WorkerPool v1alpha1 .spec: new rule has(self.ateomImage) != has(self.workerImage)",
		reason: "Every pool of release 1 passes: ateomImage was required, and workerImage didn't exist.",
	},
}
