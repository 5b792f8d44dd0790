#!/usr/bin/env bash
# shunt_btl_check finds each planted fault, and names the right rule.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"
# shellcheck source=test/mca/btl/plugins.sh
source "$SHUNT_SOURCE/test/mca/btl/plugins.sh"
build_plugin broken test/mca/btl/broken.c

# exits STATUS PATTERN ARGUMENT...
exits() {
    local status=0 out=$scratch/out.$BASHPID
    shunt_btl_check "${@:3}" >"$out" 2>&1 || status=$?
    ((status == $1)) || fail "shunt_btl_check ${*:3} gave status $status:"$'\n'"$(cat "$out")"
    expect "$2" "$out"
}

# caught FAULT SCENARIO RULE PATTERN [OPTION]...
caught() { exits 1 "broke the rule \"$3\": .*$4" --mca btl_broken_fault "$1" --only "$2" "${@:5}" broken; }

# These show only as a wait that runs out, so they run beside the others.
hangs=()
hang() {
    caught "$@" --timeout 4 &
    hangs+=($!)
}
hang no-room-event wake-ups wake-up 'did not wake'
hang blocks back-pressure never-block '.send. had not returned'
hang never-completes tokens buffers '.completed. did not come'
hang silent-failure peer-gone failure '.failed.*did not come'
hang leaks-endpoint leaks leaks 'closed endpoints'

caught small-payload connect description 'max_payload of 100'
caught trusts-address addresses address 'beyond address_length'
caught reach-opens addresses address 'opened a descriptor'
caught no-connected connect connection 'before .connected.'
caught early-upcall connect upcalls 'from inside .connect.'
caught drop sizes delivery 'fragment 100 came when fragment 99 was due'
caught duplicate sizes delivery 'fragment 99 came again'
caught corrupt sizes delivery 'byte 32767 of the 32768'
caught crash sizes delivery 'signal 6.* in .send.'
caught keeps-header connect buffers 'header was read after'
caught scribbles tokens buffers 'wrote to a payload'
caught pending-without-token sizes buffers 'no token'
caught place-twice place place 'twice'
caught place-ignored place place "place's address"
caught place-overrun place place 'outside a place'
caught impatient back-pressure busy-peer 'planted'
caught upcall-after-close close-sender close 'was closed'
caught closing-upcall close-sender close 'came after .begin_close.'
caught touch-after-close close-sender close 'touched a buffer'
caught wrong-cause close-sender failure 'REFUSED'
caught wrong-read read remote-read 'is wrong'
caught unknown-flag connect description 'flags. is 0x40'
caught copies-upcalls connect upcalls 'through a copy'
caught health-falls health health 'a total fell' --pause 0.01
caught health-silent health health 'said to be silent' --pause 0.01
caught health-overrun health health 'wrote beyond'
caught corrupt sizes failure 'checksum mismatch in data' --checksums
caught none instances no-globals 'another instance'
caught leaks-btl leaks leaks 'after .destroy.'

# Without a fault, and apart from its globals, the same plugin passes.
exits 0 '^broken: OK' --skip instances --pause 0.1 broken
exits 0 'rail0, in one process' --two-hosts --only connect,crossing broken

exits 2 'nonesuch' nonesuch
exits 2 "no scenario 'sises'" --only sises broken
exits 2 'no module .eth9., only: rail0' --module eth9 broken
exits 2 'btl_unix_rails' --mca btl_unix_rails 9 broken
exits 3 'did not open: planted' --mca btl_broken_fault refuses broken

for pid in "${hangs[@]}"; do wait "$pid"; done
