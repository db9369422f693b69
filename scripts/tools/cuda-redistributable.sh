# The libcupti and libcudart of CUDA 12 and 13 that scripts/gpu-bundle packs, each with NVIDIA's licence.
# The licence is only in micromamba's own cache, which may be gone by the time of packing.
for specs in "cuda-version=12.9 cuda-cupti=12.9.79 cuda-cudart=12.9.79" "cuda-version=13.2 cuda-cupti=13.2.23 cuda-cudart=13.2.51"; do
	major=${specs#*=} major=${major%%.*} prefix=$1/prefix
	# shellcheck disable=SC2086 # one word for each package
	micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge --override-channels $specs >/dev/null
	package=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$prefix"/conda-meta/cuda-cupti-[0-9]*.json)
	mkdir "$1/cuda$major"
	cp -L "$prefix/lib/libcupti.so.$major" "$prefix/lib/libcudart.so.$major" "$package/info/licenses/LICENSE" "$1/cuda$major"
	rm -rf "$prefix"
done
