#!/usr/bin/env bash
# In the unpacked bundle: runs the GPU's tests, and then compares each workload with the peers.
# It needs python3 with JAX, Optax, PyTorch and safetensors. Arguments go to compare.py in place of
# --filling. SKIP_TESTS=1 leaves out the tests.
set -euo pipefail
cd "$(dirname "$0")"
device=@DEVICE@

if [ -z "${SKIP_TESTS:-}" ]; then
  TEST_GPU=$device ./suite --quiet gpu::
fi
python3 benches/peers/compare.py --built "$PWD/workloads" --device "$device" \
  --peers jax,torch,torch-compile --rounds 1 --seconds 0.5 "${@:---filling}"
