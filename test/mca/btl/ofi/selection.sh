#!/usr/bin/env bash
# When the ofi BTL is used, what it says when it is not, and whole jobs on providers that the strict layer imitates.
# shellcheck source=test/support/two_hosts.sh
source "$(dirname "$0")/../../../support/two_hosts.sh"
# shellcheck source=test/mca/btl/ofi/support.sh
source "$(dirname "$0")/support.sh"
# shellcheck source=test/failover/lib.sh
source "$SHUNT_SOURCE/test/failover/lib.sh"

said=$scratch/out
export STRICT_FABRIC_LINK=rail0
short_job=("$checked" --rounds 3 --sizes bulk --max-bytes 300000)
options=(--mca bml_report 1 --mca btl_ofi_connect_timeout 60 -n 2)
here() { mpirun --timeout 120 "${options[@]}" "$@" "${short_job[@]}"; }
across() { mpirun_in_lab --host a,b "${options[@]}" "$@" "${short_job[@]}"; }
fails() { ! "$@" &>"$said" || fail "this should have failed: $*"; }
used() { expect "rank 0 on a: lane $1 to rank 1: sent [0-9]{5}" "$said"; }

# A slow start may open a lane of tcp first, so these jobs run until ofi, on rail0, has the traffic.
start_beside_tcp() {
    mca=(--mca btl_tcp_if_include rail1 --mca btl_ofi_connect_timeout 60 "$@")
    start_checked "ofi beside tcp" 2 --sizes bulk
    wait_for_traffic rail0 rail1
}

# The lab has mounts of its own, so sysfs can be given any devices.
set_hardware() {
    local host devices="mkdir -p infiniband/dev0/device && ln -s ../../drivers/$1 infiniband/dev0/device/driver"
    [[ $1 != cxi ]] || devices="mkdir -p cxi/cxi0"
    local keep_links="mkdir .real && mount --bind /sys .real && ln -s .real/class/net net"
    for host in a b; do on $host "mount -t tmpfs none /sys/class && cd /sys/class && $keep_links && $devices"; done
}

echo "A host with InfiniBand alone never loads libfabric"
set_hardware mlx5_core
as_provider cxi succeeds across
used tcp:rail.
refute ofi "$said"
refute . "$scratch/fabric.log"
succeeds shunt_info
expect 'no Slingshot, EFA or Omni-Path device' "$said"

echo "Nor does a job on one host, whatever that has"
set_hardware cxi
as_provider cxi succeeds here
used sm
refute . "$scratch/fabric.log"

for pair in cxi:cxi efa:efa hfi1:opx; do
    provider=${pair#*:}
    echo "With a device of ${pair%:*}, a job on two hosts takes $provider before tcp"
    set_hardware "${pair%:*}"
    as_provider "$provider" start_beside_tcp
    wait_for_lines 1 'first read' "$scratch/fabric.log"
    finish_checked
    expect "lane ofi:${provider}0 to rank 1: sent [1-9]" "$err"
done

echo "Unless it is excluded, or libfabric lacks it"
as_provider opx succeeds across --mca btl_ofi_provider_exclude opx
used tcp:rail.
refute . "$scratch/fabric.log"
as_provider cxi succeeds across
used tcp:rail.
expect 'ofi: not used: opx: libfabric [0-9.]+ lacks this provider.*--mca btl \^ofi' "$said"

echo "Naming the BTL takes the best provider that there is, and naming a provider puts it before tcp"
set_hardware mlx5_core
succeeds here --mca btl self,ofi
used ofi:lo
start_beside_tcp --mca btl_ofi_provider_include tcp --mca btl_ofi_if_include rail0,rail7
finish_checked
expect 'lane ofi:rail0 to rank 1: sent [1-9]' "$err"
expect 'btl_ofi_if_include names rail7' "$err"
succeeds across --mca btl self,ofi --mca btl_ofi_if_exclude mgmt,rail0
used ofi:rail1
refute 'lane ofi:(mgmt|rail0)' "$said"

echo "A refusal says why"
fails here --mca btl self,ofi --mca btl_ofi_provider_include tpc
expect 'ofi is unavailable here: tpc: libfabric [0-9.]+ lacks this provider' "$said"
refusal() { fails shunt_btl_check --only connect "${@:2}" ofi && expect "$1" "$said"; }
refusal 'provider_include and btl_ofi_provider_exclude are both set' \
    --mca btl_ofi_provider_include tcp --mca btl_ofi_provider_exclude verbs
refusal 'lo: it is not in btl_ofi_if_include' --mca btl_ofi_provider_include tcp --mca btl_ofi_if_include ib0
refusal 'give 0, or 2k or more' --mca btl_ofi_max_send_size 100
as_provider long-names refusal 'addresses have 113 bytes' --mca btl_ofi_provider_include long-names
as_provider raw-keys refusal 'raw-keys: libfabric' --mca btl_ofi_provider_include raw-keys

echo "With no second endpoint, long messages are copied"
as_provider one-endpoint succeeds here --mca btl self,ofi --mca btl_ofi_provider_include one-endpoint
expect 'long messages are copied, which is slower: cannot open an endpoint' "$said"

echo "A read that the provider gives up, with no word of which it was, is made again"
as_provider efa succeeds here --mca btl self,ofi --mca btl_ofi_provider_include efa -x STRICT_FABRIC_LOSE_READ=1
expect 'lost a read' "$scratch/fabric.log"

echo "A send that fails, or that vanishes, costs only a replay"
# The fortieth comes after the lane has opened, however many probes a slow start takes.
short_job+=(--rounds 10 --sizes mixed --datatypes)
faulty=(--mca btl "self,ofi" --mca btl_ofi_provider_include every-mode --mca bml_event_log "$scratch/events")
as_provider every-mode succeeds here "${faulty[@]}" -x STRICT_FABRIC_FAIL=40
expect '"lost".*send: No route to host, provider.s code 15' "$scratch/events"
as_provider every-mode succeeds here "${faulty[@]}" -x STRICT_FABRIC_LOSE=40
expect '"lost".*the provider has lost a message' "$scratch/events"
