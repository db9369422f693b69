package kernelname

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/ianlancetaylor/demangle"
)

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

		"void at::native::<unnamed>::fill<float, (int)4>(int)": "at::native::(anonymous namespace)::fill",
		"<unnamed>::fused(<unnamed>::Tensor<float, (int)3>)":   "(anonymous namespace)::fused",

		"void cutlass::Kernel2<cutlass_80_gemm_nt>(cutlass_80_gemm_nt::Params)":          "cutlass_80_gemm_nt",
		"_ZN7cutlass7Kernel2I18cutlass_80_gemm_tnEEvNT_6ParamsE":                         "cutlass_80_gemm_tn",
		"void cutlass_cudnn::Kernel<conv::Gemm<Tile<4, 8>, float> >(T1::Params)":         "conv::Gemm",
		"void cutlass::device_kernel<flash::enable_sm90_or_later<flash::Fwd<int> > >(P)": "flash::Fwd",
		"void ck_tile::kentry<(int)256, 2, ck_tile::Norm<float>, Args>(Args)":            "ck_tile::Norm",
		"void cutlass::Kernel<cut_sho":                                                   "cut_sho",
		"cutlass::Kernel2":                                                               "cutlass::Kernel2",
		"void cutlass::Kernel<4>(Params, int)":                                           "cutlass::Kernel",
		"void mine::Kernel<float>(float*)":                                               "mine::Kernel",
	} {
		if got, _ := Parse(symbol); got != want {
			t.Errorf("%q gives %q, want %q", symbol, got, want)
		}
	}
}

// ordinary has the constructs that the kernels of the common libraries use.
var ordinary = []string{
	"_Z3addPfS_i.kd",
	"_ZL4normIDF16bDv4_fEvPU3AS1KT_RA8_T0_",
	"_ZN2ns4eachILi128EZNS_4implINS_3AddIfEEEEvRNS_4IterERKT_EUliE_EEviT0_",
	"_ZN2ns4loopIZZNS_4copyERNS_4IterEENKUlvE1_clEvEUlN3c104HalfEE_St5arrayIPcLm2EEEEviT_T0_",
	"_ZN2ns5applyINS_4MetaILi2EEEJffiEEEvT_DpT0_",
	"_Z4gemvIfENSt9enable_ifIXntsrSt7is_sameIT_iE5valueEvE4typeEPS2_",
	"_Z4gemvIfENSt9enable_ifIXaasr3std7is_sameIT_iEE5valueeqstS1_Li4EEvE4typeEPS1_",
	"_Z3runI3TagIPFviEXadL_Z4hostiEELj1EEEvT_",
}

func TestOrdinarySymbolsAreDemangledWhole(t *testing.T) {
	for _, symbol := range ordinary {
		want, err := demangle.ToString(symbol)
		if _, got := Parse(symbol); err != nil || got != want {
			t.Errorf("%s gives %q, want %q (%v)", symbol, got, want, err)
		}
	}
}

// reference returns the substitution with an index.
func reference(index int) string {
	if index == 0 {
		return "S_"
	}
	return "S" + strings.ToUpper(strconv.FormatInt(int64(index-1), 36)) + "_"
}

// doubling returns P<P<P<T, T>, P<T, T>>, ...>, for a symbol that has one substitution so far.
func doubling(depth int) string {
	text := "1PI" + strings.Repeat("S0_I", depth-1) + "T_"
	for i := range depth {
		text += reference(2+i) + "E"
	}
	return text
}

type costlySymbol struct{ symbol, short string }

func costly(n int) map[string]costlySymbol {
	return map[string]costlySymbol{
		"references that double":       {"_Z1fIiEv" + doubling(n), "f"},
		"the same in a pack expansion": {"_Z1fIJiiEEvDp" + doubling(n), "f"},
		"the same within the name":     {"_ZN2ns1gIZ1fIiEv" + strings.Repeat("1PI", n) + "T_" + references(n+3, n) + "E1xEEv", "ns::g"},
		"nested pack expansions":       {"_Z1fIJ" + strings.Repeat("i", n) + "EEv" + strings.Repeat("Dp1PIT_", n) + strings.Repeat("E", n), "f"},
		"casts that backtrack":         {"_ZN1a" + strings.Repeat("cvT_IN1a", n) + "1b" + strings.Repeat("EE", n) + "Ev", "a"},
		"deep nesting":                 {"_Z1f" + strings.Repeat("P", 100*n) + "i", "f"},
	}
}

func references(first, count int) (text string) {
	for i := range count {
		text += reference(first+i) + "E"
	}
	return text
}

// parseWithinBounds fails the test if Parse allocates more than maxWork allows.
func parseWithinBounds(t *testing.T, symbol string) (short string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	short, _ = Parse(symbol)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
		t.Fatalf("%q allocates %d MiB", symbol, allocated>>20)
	}
	return short
}

func TestWorkIsBounded(t *testing.T) {
	// Sizes grow slowly, so that a fault fails the test before it fills the memory.
	for n := 1; n <= 60; n++ {
		for kind, c := range costly(n) {
			if got := parseWithinBounds(t, c.symbol); got != c.short {
				t.Errorf("%s, %d deep: the short name is %q, want %q", kind, n, got, c.short)
			}
		}
	}
}

// checkNumbering holds the estimator to the demangler's count of substitutions, on
// which the bound rests: a further parameter can refer to the last one, but not past it.
func checkNumbering(t *testing.T, symbol string) {
	t.Helper()
	e := estimator{rest: symbol, longestPack: 1}
	if _, whole := e.symbol(); !whole || e.rest != "" || filter(symbol) == symbol {
		return
	}
	count := len(e.substitutions)
	_, err := demangle.ToAST(symbol + reference(count))
	if want := fmt.Sprintf("(%d >= %d)", count, count); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: the estimator finds %d substitutions, but the demangler says: %v", symbol, count, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, symbol := range ordinary {
		f.Add(symbol)
	}
	for _, c := range costly(4) {
		f.Add(c.symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		if short := parseWithinBounds(t, symbol); short == "" && symbol != "" {
			t.Errorf("%q has no short name", symbol)
		}
		if _, whole := affordable(symbol); whole && len(symbol) <= maxMangledBytes {
			checkNumbering(t, symbol)
		}
	})
}
