# shellcheck shell=bash
# Sourced by the scripts that set up a fresh Debian or Ubuntu machine.

# shellcheck disable=SC2034 # the lists are for those scripts
build_packages=(autoconf automake g++ libelf-dev libfabric-dev libhwloc-dev libibverbs-dev libisal-dev libltdl-dev libpmix-dev libtool make
    nlohmann-json3-dev pkg-config python3)
# shellcheck disable=SC2034
two_host_packages=(iproute2 nftables procps util-linux)

# install_packages NAME...: installs those that are missing, through sudo if need be.
install_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. Needed, by Debian's names: $*" >&2
        return 0
    fi
    local name missing=() as_root=()
    # A package counts as present if another provides it, as pkgconf does pkg-config.
    local present
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed//p' | tr ',\n' '  ')
    for name; do [[ "$present " == *" $name "* ]] || missing+=("$name"); done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get -qq update || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_prefix PACKAGE...: prints where these packages of conda-forge are, having installed them the first time.
conda_prefix() {
    local IFS=+
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/shunt/$*
    if [[ ! -e $prefix/.complete ]]; then
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" -c conda-forge "$@" >&2 && touch "$prefix/.complete" || return
    fi
    echo "$prefix"
}

# configure_in FOLDER [OPTION...]: configures a build folder, unless it already has these options.
configure_in() {
    local folder=$1 source
    shift
    source=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
    if [[ -e $source/config.status ]]; then
        echo "$source is configured in place, which rules out a second build. Run make distclean there first." >&2
        return 1
    fi
    mkdir -p "$folder"
    [[ -x $source/configure ]] || (cd "$source" && autoreconf -fi) >"$folder/autoreconf.log" 2>&1 ||
        { cat "$folder/autoreconf.log" >&2; return 1; }
    [[ ! -e $folder/Makefile || $(cat "$folder/options" 2>/dev/null) != "configure $*" ]] || return 0
    [[ ! -e $folder/Makefile ]] || make -s -C "$folder" clean >/dev/null # objects do not depend on their flags
    (cd "$folder" && "$source/configure" -q "$@") && echo "configure $*" >"$folder/options"
}
