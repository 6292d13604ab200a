#!/usr/bin/env bash
# In the unpacked bundle: runs the GPU's tests, and then compares each workload with the peers.
# docs/gpu.md says what it needs. Arguments go to compare.py in place of --filling. SKIP_TESTS=1
# leaves out the tests.
set -uo pipefail
cd "$(dirname "$0")" || exit
device=@DEVICE@

# Where pip has put NVRTC and CUDA's headers.
wheels=$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
export CUDA_PATH=${CUDA_PATH:-$wheels}
export LD_LIBRARY_PATH=$CUDA_PATH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

status=0
if [ -z "${SKIP_TESTS:-}" ]; then
  TEST_GPU=$device ./suite --quiet gpu:: || status=1
fi
python3 benches/peers/compare.py --built "$PWD/workloads" --device "$device" \
  --jobs "$(nproc)" --rounds 1 --seconds 0.3 "${@:---filling}" || status=1
exit $status
