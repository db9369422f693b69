package kernelname

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// collective matches the kernels of the communication libraries, and those that vLLM,
	// SGLang, FlashInfer, TensorRT-LLM and PyTorch have for the same job.
	collective = regexp.MustCompile(`(?i:nccl|^rccl|msccl|cross_device_reduce|quick_?reduce|deep_ep::\w+::(notify_|cached_notify_)?(dispatch|combine))` +
		`|(^|[^a-zA-Z])(?i:all_?reduce|all_?gather|reduce_?scatter|all_?to_?all)` +
		`|[a-z](All[Rr]educe|All[Gg]ather|ReduceScatter|AllToAll)`)

	// Every name that it matches has one of these.
	words = []string{"ccl", "reduce", "all", "deep_ep"}

	// The compiler of PyTorch names a kernel after the operators around it, collectives too.
	compiled = regexp.MustCompile(`^triton_`)
)

// IsCollective reports whether a kernel, by its short name, exchanges data with other GPUs.
func IsCollective(short string) bool {
	// Looking for a word first spares most names the expression, which is slow.
	lower := strings.ToLower(short)
	hasWord := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) })
	return hasWord && collective.MatchString(short) && !compiled.MatchString(short)
}
