#!/usr/bin/env bash
# The recipes have the library's version, and are in the tarball. contrib/packaging/check builds them, which takes long.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../support/common.sh"
cd "$SHUNT_SOURCE"

version=$(mpicc --showme:version) version=${version##* }
version=${version//./\\.}
expect "^shunt \($version\) " <(head -n 1 debian/changelog)
expect "^  version: $version\$" contrib/packaging/conda/recipe.yaml
expect "^    version\(\"$version\", tag=\"v$version\"\)\$" contrib/packaging/spack/spack_repo/shunt/packages/shunt/package.py

git ls-files --error-unmatch debian/rules &>/dev/null || skip "this is no checkout, which make dist could be compared with"
# The list that make dist copies. Running that would build in a folder that other tests are using.
# shellcheck disable=SC2016 # for make to expand
env -u MAKEFLAGS make -s -C "$SHUNT_BUILD" -o Makefile --eval 'list: ; @: $(file >'"$scratch/listed"',$(DISTFILES))' list
tr ' ' '\n' <"$scratch/listed" >"$scratch/distributed"
git ls-files debian contrib/packaging tools/share | while read -r file; do
    expect "(^|/)$file\$" "$scratch/distributed"
done
