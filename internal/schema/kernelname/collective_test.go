package kernelname

import "testing"

func TestIsCollective(t *testing.T) {
	for symbol, want := range map[string]bool{
		"ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)":            true,
		"rccl_main_kernel(ncclDevComm*)":                                               true,
		"void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>()":  true,
		"void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*)":     true,
		"void sglang::cross_device_reduce_2stage<half, 8>()":                           true,
		"all_reduce_two_shot_kernel":                                                   true,
		"flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport": true,
		"tensorrt_llm::kernels::oneShotAllReduceKernel":                                true,
		"void deep_ep::intranode::dispatch<8>()":                                       true,

		"triton_poi_fused_add_all_reduce_0":                 false,
		"at::native::reduce_kernel":                         false,
		"at::native::_scatter_gather_elementwise_kernel":    false,
		"small_gather_kernel":                               false,
		"splitKreduce_kernel":                               false,
		"void scale<ops::AllReduceSum>(float*, ncclComm_t)": false,
	} {
		if short, _ := Parse(symbol); IsCollective(short) != want {
			t.Errorf("IsCollective(%q) = %t", short, !want)
		}
	}
}
