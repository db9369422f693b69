package kernelname

import "regexp"

var (
	// collective matches the kernels of the communication libraries, and those that vLLM,
	// SGLang, FlashInfer, TensorRT-LLM and PyTorch have for the same job.
	collective = regexp.MustCompile(`(?i:nccl|^rccl|msccl|cross_device_reduce|quick_?reduce|deep_ep::\w+::(notify_|cached_notify_)?(dispatch|combine))` +
		`|(^|[^a-zA-Z])(?i:all_?reduce|all_?gather|reduce_?scatter|all_?to_?all)` +
		`|[a-z](All[Rr]educe|All[Gg]ather|ReduceScatter|AllToAll)`)

	// The compiler of PyTorch names a kernel after the operators around it, collectives too.
	compiled = regexp.MustCompile(`^triton_`)
)

// IsCollective reports whether a kernel, by its short name, exchanges data with other GPUs.
func IsCollective(short string) bool {
	return collective.MatchString(short) && !compiled.MatchString(short)
}
