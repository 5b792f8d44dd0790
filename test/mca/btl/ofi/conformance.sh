#!/usr/bin/env bash
# The ofi BTL keeps the contract on libfabric's tcp provider, and on that provider under the rules of others.
# OFI_ALL_SCENARIOS=1 runs the whole suite on all of them.
# shellcheck source=test/support/two_hosts.sh
source "$(dirname "$0")/../../../support/two_hosts.sh"
# shellcheck source=test/mca/btl/ofi/support.sh
source "$(dirname "$0")/support.sh"

check() {
    succeeds shunt_btl_check --mca btl_ofi_connect_timeout 25 "$@" ofi
    cat "$scratch/out"
}

# On an overloaded machine the BTL checks a slow peer's link by a TCP connection. If the peer's provider has accepted
# that, it does not close it with its endpoint. So descriptors are counted only on request.
skipped=(--skip leaks)
[[ -z ${OFI_ALL_SCENARIOS:-} ]] || skipped=()
check --pause 0.4 "${skipped[@]}" --mca btl_ofi_provider_include tcp --mca btl_ofi_if_include lo
expect '^ofi:lo, between two processes' "$scratch/out"
# Before that release, closing in the middle of a read could crash the provider.
reads=skip
! pkg-config --atleast-version=1.18 libfabric || reads=ok
expect "$reads +read" "$scratch/out"
expect 'ok +wake-ups' "$scratch/out"

# check_as PROVIDER SCENARIOS
check_as() {
    local only=(--only "$2")
    [[ -z ${OFI_ALL_SCENARIOS:-} ]] || only=()
    as_provider "$1" check --pause 0.1 "${only[@]}" --mca btl_ofi_provider_include "$1"
    expect "^ofi:${1}0, between two processes" "$scratch/out"
    expect 'sends [1-9].* refusals [1-9]' "$scratch/fabric.log"
}

check_as every-mode sizes,back-pressure,read,close-read,close-forced,wake-ups
expect 'swaps [1-9]' "$scratch/fabric.log"
for provider in cxi efa opx psm3; do
    check_as $provider read,close-read
    expect 'reads [1-9]' "$scratch/fabric.log"
done
check_as no-reads sizes,read,wake-ups
expect 'skip +read' "$scratch/out"
