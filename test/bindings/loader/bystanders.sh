#!/usr/bin/env bash
# The redirection leaves alone what uses no other MPI, and ends a job that would not run on Shunt.
# shellcheck source=test/tools/mpirun/common.sh
source "$(dirname "$0")/../../tools/mpirun/common.sh"
echo '#include <stdio.h>
int main(int count, char** words) { while (--count) printf("[%s]", *++words); return puts("ran") < 0; }' >plain.c

echo "programs without MPI"
cc -static plain.c -o static
quietly mpirun -n 2 ./static
expect_lines ran ran
cc plain.c -o setuid
chmod u+s setuid
if ((EUID == 0)); then chown nobody setuid && chmod u+s setuid; fi
quietly mpirun -n 1 sh -c ./setuid
expect_lines ran
if [[ $(uname -m) == x86_64 ]]; then
    echo 'void _start(void) {}' | cc -m32 -nostdlib -xc - -o narrow
    succeeds mpirun --show --mca mpirun_launcher /bin/srun -n 1 ./narrow
    refute LD_AUDIT out
fi

echo "a library with much static TLS, as jemalloc and the sanitizers have"
echo '__thread char block[100000] __attribute__((tls_model("initial-exec")));
char* touch(void) { return block; }' | cc -shared -fPIC -xc - -o libtls.so
cc plain.c -o with_tls -Wl,--no-as-needed,-rpath,"$PWD" -L. -ltls
quietly mpirun -n 1 ./with_tls 'a b' '' c
expect_lines '[a b][][c]ran'
# shellcheck disable=SC2016 # for the program's shell to expand
echo '#include <stdlib.h>
int main(void) { return system("cat /proc/$PPID/comm; env | grep -e ^GLIBC_TUNABLES -e _RESTART=; true"); }' >parent.c
echo '__thread char more[100000];' | cc -shared -fPIC -xc - -o libmore.so # for a second restart
cc parent.c -o parent -Wl,--no-as-needed,-rpath,"$PWD" -L. -ltls -lmore
ln -s parent renamed
quietly env -u GLIBC_TUNABLES mpirun -n 1 ./renamed
expect_lines renamed
quietly mpirun -n 1 -x GLIBC_TUNABLES=glibc.malloc.perturb=1:glibc.malloc.arena_max=2 ./renamed
expect_lines renamed GLIBC_TUNABLES=glibc.malloc.perturb=1:glibc.malloc.arena_max=2
cc -fsanitize=leak plain.c -o sanitized
quietly mpirun -n 1 sh -c ./sanitized
expect_lines ran

echo "valgrind, which a second C library in the process would confuse"
readelf -d "$SHUNT_PREFIX/lib/shunt/loader/audit.so" >dynamic
[[ $(uname -m) != @(x86_64|aarch64|ppc64le) ]] || refute NEEDED dynamic
command -v valgrind >/dev/null || lab_is_missing "valgrind is not installed"
cc plain.c -o plain
quietly mpirun -n 1 valgrind -q --error-exitcode=9 ./plain
expect_lines ran

echo "the user's own audit library stays, and the launcher gets neither"
echo 'unsigned la_version(unsigned version) { return version; }' | cc -shared -fPIC -xc - -o own.so
quietly mpirun -n 1 -x LD_AUDIT="$PWD/own.so" printenv LD_AUDIT
expect_lines "$SHUNT_PREFIX/lib/shunt/loader/audit.so:$PWD/own.so"
# shellcheck disable=SC2016 # for the script to expand
printf '#!/bin/sh\necho "launcher has [$LD_AUDIT]"; echo "$@"\n' >prterun
chmod +x prterun
quietly mpirun --mca mpirun_launcher "$PWD/prterun" -n 1 true
expect '^launcher has \[\]' out
expect ' -x LD_AUDIT=.*/audit\.so' out

echo "an MPI library that Shunt cannot stand in for"
echo 'int PMPI_Comm_rank(void) { return 0; }' >other.c
cc -shared -fPIC other.c -o libmpi.so.20 -Wl,-soname,libmpi.so.20
cc plain.c -o old -Wl,--no-as-needed,-rpath,"$PWD" libmpi.so.20
expect_status 1 mpirun -n 2 ./old
expect "old loads the MPI library $PWD/libmpi.so.20, .*Rebuild it with Shunt's mpicc" err
refute ran out
expect_status 1 shunt_info ./old
expect 'libmpi.so.20, which Shunt cannot stand in for' err
cc -shared -fPIC other.c -o libvendored-1a2b.so -Wl,--hash-style=sysv
expect_status 1 shunt_run python3 -c 'import ctypes; ctypes.CDLL("./libvendored-1a2b.so")'
expect 'libvendored-1a2b.so, which Shunt cannot stand in for' err
quietly mpirun --mca mpirun_redirect 0 -n 2 ./old
expect_lines ran ran
quietly shunt_run env SHUNT_MCA_mpirun_redirect=0 shunt_run ./old

echo "an MPI library that is linked into the program"
cc -static plain.c other.c -o all_static
expect_status 1 mpirun -n 2 ./all_static
expect 'all_static has another MPI library linked into it' err
cc plain.c other.c -o part_static
expect_status 1 mpirun -n 2 sh -c ./part_static
expect 'part_static has another MPI library linked into it' err

echo "the same without a symbol table, unlike a launcher, which also names that library's variables"
echo 'const char* texts = TEXTS;' >texts.c
cc -s plain.c texts.c -DTEXTS='"MPIR_CVAR_DEBUG MPI_Init"' -o stripped
expect_status 1 mpirun -n 2 sh -c ./stripped
expect 'stripped has another MPI library linked into it' err
cc -s -static plain.c texts.c -DTEXTS='"ompi_mpi_init MPI_Init OMPI_MCA_"' -o stripped
expect_status 1 mpirun -n 2 ./stripped
expect 'stripped has another MPI library linked into it' err
cc -s plain.c texts.c -DTEXTS='"MPIR_CVAR_DEBUG MPI_COMM_WORLD"' -o launcher
quietly mpirun -n 1 ./launcher
strip -o stripped_mpirun "$SHUNT_PREFIX/bin/mpirun"
quietly shunt_run ./stripped_mpirun --version

echo "another library's libmpi_abi"
mkdir elsewhere
cc -shared -fPIC other.c -o elsewhere/libmpi_abi.so.1 -Wl,-soname,libmpi_abi.so.1
mpicc -Wl,--disable-new-dtags,-rpath,"$PWD/elsewhere" "$SHUNT_SOURCE/test/tools/mpirun/probe.c" -o standard
quietly env -u LD_LIBRARY_PATH mpirun -n 2 ./standard
expect_count 2 '^rank . of 2' out
quietly shunt_info ./standard
expect "^ +$SHUNT_PREFIX/lib/libmpi_abi.so.1 \(Shunt\)" out

echo "shunt_info and shunt_run, given something else"
quietly shunt_info sh
expect 'is not linked with an MPI library' out
expect_status 1 shunt_info no-such-program
expect_status 127 shunt_run no-such-program
expect_status 1 shunt_run
