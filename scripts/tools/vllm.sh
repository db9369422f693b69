# vLLM's Python half, for tests with no GPU. conda-forge builds vLLM only for CUDA, with dependencies that do not
# solve. So this installs the ones that its CPU platform imports, adds vLLM without solving, and drops its kernels.
prefix=$1
conda=(--quiet --yes --prefix "$prefix" --channel conda-forge --override-channels)

micromamba create "${conda[@]}" python=3.11 'pytorch=2.8.0=cpu_generic*' 'transformers>=4.55.2,<5' \
	aiohttp blake3 cachetools cbor2 cloudpickle diskcache einops fastapi frozendict gguf jsonschema lark libnuma loguru \
	msgspec numba openai openai-harmony opentelemetry-exporter-otlp-proto-http opentelemetry-sdk partial-json-parser \
	pillow prometheus_client protobuf psutil py-cpuinfo pybase64 pydantic python-json-logger pyyaml pyzmq regex requests \
	scipy sentencepiece setproctitle tiktoken tqdm uvicorn uvloop watchfiles >/dev/null

# Only a package that is named by its address is installed without solving.
address() {
	micromamba search --json --channel conda-forge --override-channels "$1" |
		"$prefix/bin/python" -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])'
}
vllm=$(address 'vllm=0.10.2=*py311*')
tensors=$(address compressed-tensors=0.14.0.1)
micromamba install "${conda[@]}" "$vllm" "$tensors" >/dev/null

find "$prefix/lib/python3.11/site-packages/vllm" -name '*.so' -delete
