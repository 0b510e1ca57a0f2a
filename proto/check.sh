#!/bin/sh
# Lints the contracts, and compares them with the last release, whose stored messages must stay readable.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

buf format --diff --exit-code
python compile.py image . "$work/now.binpb"
buf lint "$work/now.binpb" --path tallyworks

if release=$(git describe --tags --abbrev=0 --match 'v*' 2>/dev/null); then
    git archive "$release" tallyworks | tar -x -C "$work"
    python compile.py image "$work" "$work/released.binpb"
    buf breaking "$work/now.binpb" --against "$work/released.binpb" --path tallyworks
fi
