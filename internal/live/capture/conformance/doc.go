// Package conformance has only tests, which hold live capture to judges that
// share nothing with it: NVIDIA's headers, NVIDIA's libraries, and the C
// compiler's sanitizers. None needs a GPU.
package conformance
