#!/usr/bin/env bash
# reference.sh [--write]: checks that docs/parameters.md is what shunt_info generates, or writes it.
source "$(dirname "$0")/../../support/common.sh"
page=$SHUNT_SOURCE/docs/parameters.md

# Away from a Cray, the only gni plugin is the one built for the stand-in, which is never installed.
HOME=$scratch shunt_info --mca mca_base_component_path "$SHUNT_BUILD/test/ugni-sim/plugins/.libs" --markdown \
    >"$scratch/generated"

cp "$page" "$scratch/committed" 2>/dev/null || touch "$scratch/committed"
for optional in gni ofi openib; do
    ! grep -qx "## btl $optional" "$scratch/generated" || continue
    [[ ${1:-} != --write ]] || fail "the reference must have every plugin, and $optional is not built"
    echo "$optional is not built, so its section is not compared."
    sed -i "/^## btl $optional\$/,/^## /{/^## btl $optional\$/d; /^## /!d}" "$scratch/committed"
done

if [[ ${1:-} == --write ]]; then
    cp "$scratch/generated" "$page"
else
    diff -u "$scratch/committed" "$scratch/generated" || fail "docs/parameters.md is out of date: run make reference"
fi
