package kernelname

import "testing"

func TestShortKernelNames(t *testing.T) {
	for symbol, want := range map[string]string{
		"ampere_sgemm_128x64_nn":      "ampere_sgemm_128x64_nn",
		"a name with spaces":          "a name with spaces",
		"_Z3addPfS_i":                 "add",
		"_Z3addPfS_i.kd":              "add",
		"_Znot mangled at all":        "_Znot mangled at all",
		"_ZN2ns4gemmIfLi4EEEvPT_":     "ns::gemm",
		"_ZN2ns12_GLOBAL__N_14fillEv": "ns::(anonymous namespace)::fill",

		"add(float*, float*, int)":                                      "add",
		"add(float*) [clone .kd]":                                       "add",
		"void ns::gemm<float, ns::tile<4, 8> >(float const*)":           "ns::gemm",
		"void ns::gemm<(bool)(3>2)>(int)":                               "ns::gemm",
		"void (anonymous namespace)::fill<int>(int*)":                   "(anonymous namespace)::fill",
		"void ns::each<ns::f(int)::{lambda()#1}::operator()() const>()": "ns::each",
		"std::enable_if<!(false), void>::type ns::gemv<int>(int)":       "ns::gemv",
		"unsigned int ns::count<int>(int) const":                        "ns::count",
		"fused norm (rank 3)":                                           "fused norm (rank 3)",
		"void ns::cut_short<float, ns::ti":                              "ns::cut_short",
		"<>":                                                            "<>",
	} {
		if got, _ := Parse(symbol); got != want {
			t.Errorf("%q gives %q, want %q", symbol, got, want)
		}
	}
}
