#!/usr/bin/env bash
# Builds target/gpu-bundle.tar.xz: the tests, the workloads benchmark and the peers' scripts, for a
# machine that has a GPU and no Rust toolchain. The argument is the feature, cuda unless it is given.
set -euo pipefail
cd "$(dirname "$0")/../.."
device=${1:-cuda}
export CUDARC_CUDA_VERSION=${CUDARC_CUDA_VERSION:-13000}

bundle=$(mktemp -d)/tracewright
trap 'rm -r "$(dirname "$bundle")"' EXIT
mkdir -p "$bundle/benches/peers"
cargo build --release --locked --features "$device" --test suite --bench workloads \
  --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
  while read -r built; do
    name=$(basename "$built")
    strip -o "$bundle/${name%-*}" "$built"
  done
cp benches/peers/*.py benches/peers/requirements.txt "$bundle/benches/peers"
python3 -m pip install --quiet --no-compile --target "$bundle/benches/peers" tabulate tqdm
sed "s/@DEVICE@/$device/" benches/gpu/run.sh >"$bundle/run.sh"
chmod +x "$bundle/run.sh"
tar --create --xz --file target/gpu-bundle.tar.xz --directory "$(dirname "$bundle")" tracewright
du -h target/gpu-bundle.tar.xz
