// Command gpucheck puts otelgpu's assumptions about CUPTI to a real GPU. It is part
// of the archive that scripts/gpu-bundle makes, whose runner starts it.
//
//	gpucheck [-short] [-soak DURATION] EXPERIMENT
//
// CUPTI's state belongs to the process, so each experiment needs a run of its own.
// It prints what it observed, and saves the capture stream, which has CUPTI's records
// whole, in the current folder. The exit status is 1 if it broke, or if an assumption
// did not hold.
package main
