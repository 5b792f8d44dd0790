#!/usr/bin/env bash
# shunt_rails shows each rail of three hosts as it is: it names the right fault, and blames no healthy rail. Its report
# says what each device granted, or why it was skipped.
# shellcheck source=test/support/hosts.sh
source "$(dirname "$0")/../support/hosts.sh" 3

# rails STATUS HOSTS [OPTION]...
rails() {
    local status=0
    echo "-- at $SECONDS s"
    mpirun --timeout 240 --mca plm_rsh_agent on --mca oob_tcp_if_include mgmt --mca btl_tcp_if_exclude mgmt \
        --host "$2" shunt_rails --seconds 0.05 "${@:3}" >"$scratch/out" 2>&1 || status=$?
    cat "$scratch/out"
    ((status == $1)) || fail "status $status, not $1"
}

# between HOST HOST RAIL PATTERN: in both directions.
between() {
    expect "^$1 +$2 +tcp:$3 +$4" "$scratch/out"
    expect "^$2 +$1 +tcp:$3 +$4" "$scratch/out"
}
up='up +[0-9.]+ +[1-9][0-9]*$'

# only_host_c RAIL PATTERN
only_host_c() {
    between a c "$1" "$2"
    between b c "$1" "$2"
    between a b "$1" "$up"
}

ip link add spare type veth peer name spare2
rails 0 a:2,b:1
expect '^From +To +Rail +State +Latency, us +Mbit/s$' "$scratch/out"
between a b rail0 "$up"
between a b rail1 "$up"
expect '^a +- +tcp:spare +unused' "$scratch/out"
refute '^[ab] .*(tcp:lo| sm )' "$scratch/out"
expect "^  Shunt: $(mpirun --version | sed -n 's/^mpirun (Shunt) //p')\$" "$scratch/out"
expect "^  architecture: $(uname -m)\$" "$scratch/out"
expect '^  parameters set: (.* )?btl_tcp_if_exclude=mgmt' "$scratch/out"
refute '^  parameters set: .*(orte|prte|pmix)_' "$scratch/out"
expect '^  tcp:rail0 +link: up; MTU: [0-9]+; .*driver: veth' "$scratch/out"
expect 'IPv4 address: 10\.9\.0\.1/24' "$scratch/out"
expect '^  tcp:mgmt +skipped: in btl_tcp_if_exclude$' "$scratch/out"
expect '^Host b, like a except for:$' "$scratch/out"
expect '^  tcp:spare2?, tcp:spare2? +present: no$' "$scratch/out"
ip link delete spare

on c ip link set rail0 mtu 1400
SHUNT_MCA_btl_tcp_if_include=rail0 rails 0 a,b,c --brief --min-rate 0.001
expect '^Hosts a, b, which are alike' "$scratch/out"
expect 'tcp:rail1[^;]* skipped: not in btl_tcp_if_include$' "$scratch/out"
[[ $(sed -n '/^Host c, like a except for:$/,/^$/p' "$scratch/out" | tail -n +2) == '  tcp:rail0  MTU: 1400' ]] ||
    fail "host c differs by more or less than its MTU"
[[ $(awk '$4 == "up" { print $1 $2 }' "$scratch/out" | sort | xargs) == 'ab ca' ]] || fail "--brief shows other lines"
on c ip link set rail0 mtu "$(ip -o link show rail0 | sed 's/.* mtu \([0-9]*\).*/\1/')"

rail lossy c:rail0 10
rail narrow c:rail1
rails 1 a,b,c
only_host_c rail0 'LOSSY .* [0-2]\.[0-9]% of packets lost'
only_host_c rail1 'MTU '
rail mend all

rail lossy rail0 100
rail rate rail1 5mbit
rails 1 a,b --min-rate 20 --brief
between a b rail0 'LOSSY .* ([4-9]|[12][0-9])\.[0-9]% of packets lost'
between a b rail1 'SLOW +[0-9.]+ +[1-9] +expected at least 20 '
rail mend all

rail rate rail1 50mbit
rails 1 a,b --table-only
refute '^Host' "$scratch/out"
between a b rail0 "$up"
between a b rail1 'SLOW .*expected at least 200 '
rail mend all

if can_corrupt; then
    rail corrupt c:rail0 10
    rail corrupt c:rail1 10 5 # in the length of a fragment, which ends the connection
    rails 1 a,b,c --ring
    only_host_c rail0 'CORRUPT '
    only_host_c rail1 'CORRUPT '
    rail mend all
fi

rail down c:rail0
rail oneway c:rail1
rails 1 a,c --timeout 0.5
expect '^c +a +tcp:rail0 +DOWN +- +- +link down' "$scratch/out"
between a c rail0 'DOWN +- +- '
between a c rail1 'DOWN +- +- +no answer'

# alone STATUS COMMAND...: on this host.
alone() {
    local status=0
    timeout 240 "${@:2}" >"$scratch/out" 2>&1 || status=$?
    ((status == $1)) || fail "status $status, not $1, in:"$'\n'"$(cat "$scratch/out")"
}
alone 0 mpirun -n 3 --mca btl ^tcp,openib,ofi,gni --mca btl_sm_single_copy 0 shunt_rails --seconds 0.05 --timeout 60
expect "^a +a +sm +$up" "$scratch/out"
expect '^  sm +ring bytes: [0-9]+; single copy: no, by btl_sm_single_copy' "$scratch/out"
expect '^  .*tcp +skipped: left out by the parameter btl$' "$scratch/out"

alone 2 prlimit --memlock=32768:65536 env SHUNT_MCA_btl_tcp_sndbuf=1g shunt_rails
expect 'this job has one' "$scratch/out"
expect '^  locked memory: 32 KiB \(hard limit 64 KiB\)$' "$scratch/out"
expect 'send buffer: [0-9]+ \(asked for 1073741824\)' "$scratch/out"
expect 'tcp:rail1[^;]* skipped: the job is on one host' "$scratch/out"

# A transport that refuses to open, though it was asked for.
alone 2 mpirun -n 2 --mca btl tcp --mca btl_tcp_if_include 10.77.0.0/16 shunt_rails
expect '^  tcp +.*skipped: .*leave no interface' "$scratch/out"
expect 'tcp:rail1[^;]* skipped: not in btl_tcp_if_include' "$scratch/out"
expect 'the tcp transport: ' "$scratch/out"
refute '^From' "$scratch/out"

! shunt_rails --seconds fast 2>"$scratch/out" || fail "a bad value was accepted"
expect 'needs a number of seconds' "$scratch/out"
! shunt_rails --min-rate 2>"$scratch/out" || fail "a missing value was accepted"
expect 'needs a number of Mbit/s' "$scratch/out"
