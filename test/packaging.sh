#!/usr/bin/env bash
# Uses Quilt from outside its checkout: a copy of example/standalone must verify from an install tree that was moved,
# or from a git URL.
set -euo pipefail
how=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [ "$how" = installed ]; then
  cmake -S "$checkout" -B quilt -G Ninja -DBUILD_TESTING=OFF
  cmake --install quilt --prefix "$PWD/first"
  mv first moved
  rm -r quilt
  source=-DCMAKE_PREFIX_PATH=$PWD/moved
else
  # A repository of its own, so that the test sees the working tree and needs no history.
  git init -q quilt
  cp -r "$checkout"/{CMakeLists.txt,LICENSE,cmake,include} quilt
  git -C quilt add .
  git -C quilt -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm Quilt
  source=-DQUILT_GIT_URL=file://$PWD/quilt
fi

cp -r "$checkout/example/standalone" .
cmake -S standalone -B build -G Ninja "$source" -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
cmake --build build
if [ "$(grep -c '"command"' build/compile_commands.json)" -ne 1 ] || grep -q -e -Wall build/compile_commands.json; then
  echo "Quilt's own targets or flags reached the project" >&2
  exit 1
fi
build/standalone | tail -n 1 | grep '^verified'
