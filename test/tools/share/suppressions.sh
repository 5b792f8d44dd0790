#!/usr/bin/env bash
# With the installed suppressions, LeakSanitizer and valgrind report a program's own leaks and nothing else.
# shellcheck source=test/tools/mpirun/common.sh
source "$(dirname "$0")/../mpirun/common.sh"
share=$SHUNT_PREFIX/share/shunt
command -v valgrind >/dev/null || lab_is_missing "valgrind is not installed"
[[ $(mpicc --showme:compile) != *-fsanitize=thread* ]] || skip "neither tool works with ThreadSanitizer"

# finds_leaks PATTERN COMMAND...: the checker fails with status 9, and names a block of the program's so.
finds_leaks() {
    local block=$1 btl
    shift
    for btl in sm tcp; do
        quietly mpirun -n 2 --mca btl "self,$btl" --mca mpi_show_handle_leaks 1 "$@"
        expect_lines 'done' 'done'
    done
    expect_status 9 mpirun -n 1 "$@" memory
    expect "$block" err
    expect_status 9 mpirun -n 1 --mca mpi_show_handle_leaks 1 "$@" handles
    expect 'rank 0 on .*: not freed when MPI ended: 1 MPI_Comm, 20 MPI_Datatype, 1 MPI_Info, 1 MPI_Request( \[|$)' err
}

echo "LeakSanitizer"
mpicc -g -pthread -fsanitize=address -o sanitized "$SHUNT_SOURCE/test/tools/share/leaky.c"
finds_leaks 'in leak_memory' env "LSAN_OPTIONS=suppressions=$share/lsan.supp:print_suppressions=0:exitcode=9" ./sanitized

echo "valgrind"
valgrind=(valgrind -q --leak-check=full --error-exitcode=9 "--suppressions=$share/valgrind.supp")
if [[ -n $(sanitizer_libraries) ]]; then
    echo "SKIP: valgrind cannot run a library that was built with AddressSanitizer, so it only reads its file" >&2
    quietly "${valgrind[@]}" true
    exit
fi
mpicc -g -pthread -o plain "$SHUNT_SOURCE/test/tools/share/leaky.c"
finds_leaks ': leak_memory ' "${valgrind[@]}" ./plain
expect ': PMPI_Type_contiguous ' err
