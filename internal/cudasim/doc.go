// Package cudasim is a simulated NVIDIA driver and CUPTI: stand-ins for
// libcuda.so.1, libcupti.so.12 or .13 and libnvidia-ml.so.1, which an unchanged
// program finds through LD_LIBRARY_PATH. They are compiled on first use, and cached.
//
// Operations queue on streams and engines and take real time, but kernels compute
// nothing. CUPTI's awkward behaviour is switched on by a [Setting], and a call that
// would crash, hang or harm a real process is reported as a broken rule.
//
// CUPTI's state belongs to the process, so [Run] repeats a test in a child:
//
//	func TestKernel(t *testing.T) {
//		cudasim.Run(t, cudasim.Config{CUDA: "12.9"}, func(gpu *cudasim.GPU) {
//			// Start the code under test here.
//			gpu.Set(cudasim.Shuffle, 4)
//			gpu.Kernel("gemm", time.Millisecond)
//			gpu.Synchronize()
//			// Compare what it saw with gpu.Counts() or gpu.Truth().
//		})
//	}
//
// To run another program on the simulator, use [Env] in a test and [Build]
// elsewhere. Such a program can call the controls that csrc/cudasim.h declares.
package cudasim
