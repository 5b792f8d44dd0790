#!/usr/bin/env bash
# The installed modulefile, under Environment Modules or Lmod. Debian lets a machine have only one of them.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"
for init in /usr/share/{modules,lmod/lmod}/init/bash ''; do [[ ! -e $init ]] || break; done
[[ -n $init ]] || lab_is_missing "environment-modules is not installed"
cd "$scratch"
version=$(mpicc --showme:version) version=${version##* }
prefix=$(pwd -P)/moved
mkdir -p moved/{bin,share} linked/shunt copied/shunt others/openmpi
touch moved/bin/shunt_info # by which the modulefile knows an installed tree
cp -r "$SHUNT_PREFIX/share/modulefiles" moved/share
ln -s "$prefix/share/modulefiles/shunt/$version" linked/shunt
cp "$prefix/share/modulefiles/shunt/$version" copied/shunt
echo '#%Module1.0' >others/openmpi/4

# with_modules FOLDER COMMANDS: in a new shell, which then prints its environment into ./out.
with_modules() {
    env -i HOME="$scratch" PATH=/usr/bin:/bin bash -c "source $init; module use $scratch/others $1; $2; env" >out 2>err
}

# expect_prefix PREFIX
expect_prefix() {
    local line
    for line in "PATH=$1/bin:" "PKG_CONFIG_PATH=$1/lib/pkgconfig" "MPI_HOME=$1" "LOADEDMODULES=shunt/$version"; do
        grep -qF -- "$line" out || fail "no $line in:"$'\n'"$(cat out err)"
    done
    refute '^LD_LIBRARY_PATH=' out
}

echo "a moved tree"
with_modules "$prefix/share/modulefiles" 'export MANPATH=/usr/share/man; module load shunt'
expect_prefix "$prefix"
expect '^MANPATH=/.*/moved/share/man:/usr/share/man$' out
with_modules "$prefix/share/modulefiles" 'export MANPATH=/usr/share/man; module load shunt; module unload shunt'
refute '^(PATH|MANPATH|PKG_CONFIG_PATH|MPI_HOME)=.*moved' out

echo "a link to the file, and a copy of it"
with_modules "$scratch/linked" 'unset MANPATH; module load shunt'
expect_prefix "$prefix"
refute '^MANPATH=' out
with_modules "$scratch/copied" 'module load shunt'
expect_prefix "$(realpath "$SHUNT_PREFIX")"

echo "one MPI at a time"
with_modules "$scratch/linked" 'module load openmpi; module load shunt'
expect '^LOADEDMODULES=(openmpi/4|shunt/[0-9.]+)$' out
