// Package simulator has only tests. They run the engine, the hub's writes and status, and the agent's
// reports against simulated clusters on a simulated clock, and check Flotilla's promises after every step.
package simulator
