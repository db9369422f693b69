package analysis

import "testing"

// LowerLimits lets a test fill the largest tables quickly.
func LowerLimits(t *testing.T) {
	stacks, collectives := maxStacks, maxCollectivesPerLiveDevice
	maxStacks, maxCollectivesPerLiveDevice = 1024, 512
	t.Cleanup(func() { maxStacks, maxCollectivesPerLiveDevice = stacks, collectives })
}
