# shellcheck shell=bash
# Sourced after common.sh by the tests of the ofi BTL.
: "${scratch:?}"
[[ -e $SHUNT_PREFIX/lib/shunt/mca_btl_ofi.so ]] || lab_is_missing "the ofi BTL is not built: install libfabric-dev"
unset "${!FI_@}"

# Debian's libfabric reads all of the kernel's symbols as it starts, which would be most of these tests' work.
for host in ${LAB_HOSTS:+${LAB_HOSTS//,/ }}; do on "$host" mount --bind /dev/null /proc/kallsyms || true; done

# as_provider NAME COMMAND...: with strict_fabric.c in the place of libfabric. Its counts go to $scratch/fabric.log.
as_provider() {
    mkdir -p "$scratch/strict"
    ln -sf "$SHUNT_BUILD/test/mca/btl/ofi/.libs/strict_fabric.so" "$scratch/strict/libfabric.so.1"
    : >"$scratch/fabric.log"
    STRICT_FABRIC_LIBRARY=${STRICT_FABRIC_LIBRARY:-$(pkg-config --variable=libdir libfabric)/libfabric.so.1} \
        STRICT_FABRIC_PROVIDER=$1 STRICT_FABRIC_LOG=$scratch/fabric.log \
        LD_LIBRARY_PATH=$scratch/strict:$LD_LIBRARY_PATH "${@:2}"
}

# succeeds COMMAND...: all its output goes to $scratch/out.
succeeds() { "$@" &>"$scratch/out" || fail "status $? from $*:"$'\n'"$(cat "$scratch/out")"; }
