#!/usr/bin/env bash
# Usage: bundle_test.sh SCRIPTS/BUNDLE BUILD-FOLDER
# Unpacks a bundle elsewhere and checks that it leans on neither the build nor this machine's libraries.
set -euo pipefail
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT

"$1" --build-dir "$2" "$work/bundle.tar.gz"
mkdir "$work/a b"
tar -C "$work/a b" -xf "$work/bundle.tar.gz"
cd "$work/a b/dscuda"
unset LD_LIBRARY_PATH LD_AUDIT

bin/dscudacpp --help >/dev/null
for file in bin/* lib/*.so; do
  if ldd "$PWD/$file" | grep -F ' => ' | grep -vF " => $PWD/" | grep -vE '^\s*lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so'; then
    echo "$file needs the libraries above from outside the bundle"
    exit 1
  fi
done

# A server must get NVIDIA's driver, never the front in lib/.
for file in bin/*; do
  run_path=$(patchelf --print-rpath "$file")
  if [[ -n $run_path && $run_path != "\$ORIGIN/../lib/dscuda" ]]; then
    echo "$file has the run path $run_path"
    exit 1
  fi
done
[[ ! -e lib/dscuda/libcuda.so.1 && -e lib/libcuda.so.1 && -e lib/link/libcudart_static.a ]]
