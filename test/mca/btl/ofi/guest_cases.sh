# shellcheck shell=bash disable=SC2154,SC2317 # the variables and the caller are guest.sh's
# The ofi BTL on libfabric's verbs provider. test/mca/btl/openib/guest.sh sources this, so that one boot serves both.
# They run only when named: test/mca/btl/openib/in_the_lab.sh ofi_conformance ofi_down_during_read
on_verbs=(--mca btl_ofi_provider_include verbs --mca btl_ofi_connect_timeout 60 --mca btl_ofi_receive_buffers 32)

# libfabric would read all of the kernel's symbols as it starts, and so would take seconds here.
prepare_for_ofi() {
    [[ -e $SHUNT_PREFIX/lib/shunt/mca_btl_ofi.so ]] || lab_is_missing "the ofi BTL is not built: install libfabric-dev"
    [[ -c /proc/kallsyms ]] || mount --bind /dev/null /proc/kallsyms
    # The pools of ofi_rxm have 1,024 buffers each, and the guest's memory is small.
    export FI_OFI_RXM_BUFFER_SIZE=4096
    # It sizes its completion queue for 1,024 peers, which is more than Soft-RoCE grants.
    export FI_UNIVERSE_SIZE=8
    # Its cache of registrations patches munmap, as the sanitizer does too.
    [[ -z $(sanitizer_libraries) ]] || export FI_MR_CACHE_MAX_COUNT=0
    on_verbs+=(--mca btl_ofi_max_send_size 3900)
}

ofi_conformance() {
    prepare_for_ofi
    shunt_btl_check ofi "${on_verbs[@]}" --mca btl_ofi_if_include rxe0 --timeout 120 \
        --only "${OFI_SCENARIOS:-sizes,close-read}" &>"$out" || fail "$(<"$out")"
    says 'ofi:rxe0, between two processes.*ofi: OK'
}

ofi_down_during_read() {
    prepare_for_ofi
    start_checked bulk self,ofi,tcp "${on_verbs[@]}" --mca btl_ofi_if_include rxe0
    await has_lines "$events" '"event":"(up|restored|cleared)","lane":"ofi:rxe0"' 2
    traffic_moves 500000 bytes rail0
    : >"$events"
    hca down rxe0
    await has_lines "$events" '"event":"(suspect|demoted|lost)","lane":"ofi:rxe0"' 1
    traffic_moves 500000 bytes lo
    hca up rxe0
    traffic_moves 500000 bytes rail0
    finish
    carried ofi:rxe0 500000
    carried tcp:lo 200000
}
