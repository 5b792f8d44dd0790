#!/usr/bin/env bash
# The installed tree: it can be moved, build systems find it, and its plugins keep to themselves.
source "$(dirname "$0")/common.sh"
unset LD_LIBRARY_PATH
prefix="$scratch/moved here"
cp -a "$SHUNT_PREFIX" "$prefix"
cp "$SHUNT_SOURCE/test/tools/mpirun/probe.c" .

# runs PROGRAM PREFIX
runs() {
    ldd "$1" | grep -F "libmpi_abi.so.1 => $2/lib" >/dev/null || fail "$1 does not use the library in $2: $(ldd "$1")"
    quietly env -i ASAN_OPTIONS="$ASAN_OPTIONS" LSAN_OPTIONS="$LSAN_OPTIONS" "$2/bin/mpirun" --bind-to none -n 2 "$1"
    expect_count 2 '^rank . of 2' out
}

echo "the wrappers, from a moved tree and through a link"
ln -s "$prefix/bin/mpicc" linked
./linked -Wall -Werror -c probe.c
./linked probe.o -o by_mpicc
runs ./by_mpicc "$prefix"
echo '#include <mpi.h>
int main() { MPI_Init(nullptr, nullptr); delete new int; return MPI_Finalize(); }' >program.cpp
eval "$("$prefix/bin/mpicxx" -show program.cpp -o 'by mpicxx')"
quietly './by mpicxx'
quietly env SHUNT_CC='echo other' ./linked -c probe.c
expect '^other .*-c probe.c' out
refute 'lmpi_abi' out
quietly "$prefix/bin/shunt_info" --parsable
expect "^component:btl:tcp:path:$prefix/lib/shunt/" out

echo "pkg-config"
mv "$prefix" "$scratch/moved"
prefix=$scratch/moved
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs shunt)
$(mpicc --showme:command) probe.c -o by_pkg_config "${flags[@]}"
runs ./by_pkg_config "$prefix"
folder() { PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --variable="$1" shunt-btl; }
[[ $(folder includedir) -ef $prefix/include && $(folder plugindir) -ef $prefix/lib/shunt ]] ||
    fail "shunt-btl.pc did not move with the tree: $(folder includedir), $(folder plugindir)"

echo "a plugin exports only its entry point"
for plugin in "$prefix"/lib/shunt/*.so; do
    nm -DC --defined-only "$plugin" | cut -d' ' -f3- >symbols
    [[ $(cat symbols) == shunt_component_v1 ]] || fail "$plugin exports: $(cat symbols)"
done

echo "a library without its plugins says where it looked, and the remedy works"
mv "$prefix/lib/shunt" plugins
! ./by_pkg_config >out 2>err || fail "it ran without a transport"
expect 'there is no mca_btl_\*\.so in .*/lib/shunt\. .*mca_base_component_path' err
SHUNT_MCA_mca_base_component_path=$PWD/plugins quietly ./by_pkg_config
mv plugins "$prefix/lib/shunt"

echo "each command has a manual, and mpirun's has every option"
command -v groff >/dev/null || lab_is_missing "groff is not installed"
for command in "$prefix"/bin/*; do
    [[ $command != */pkg-config ]] || continue # its manual is the real one's
    quietly env -C "$prefix/share/man" groff -s -man -Tascii -ww "man1/${command##*/}.1"
done
for command in mpirun shunt_info; do
    sed 's/\\-/-/g' "$prefix/share/man/man1/$command.1" >manual
    "$command" --help | sed -n '/^  -/{s/^  //; s/  .*//; p}' | grep -oE -- '(^| )--?[a-zA-Z][a-z-]*' | while read -r option; do
        expect " -?${option/#--/-}( |\$)" manual # one dash does as well as two
    done
done

echo "CMake"
command -v cmake >/dev/null || lab_is_missing "cmake is not installed"
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(probe C)
find_package(MPI 5.0 REQUIRED)
add_executable(by_cmake probe.c)
target_link_libraries(by_cmake MPI::MPI_C)
END
# FindMPI drops the sanitizers' flags when it links.
succeeds env PATH="$prefix/bin:$PATH" LDFLAGS="$(mpicc --showme:link | grep -oE -- '-fsanitize=\S+')" cmake -S . -B cmake
succeeds env -u MAKEFLAGS cmake --build cmake
runs cmake/by_cmake "$prefix"
