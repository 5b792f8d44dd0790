#!/usr/bin/env bash
# mpi_report, against programs whose calls, sizes and bytes are known.
source "$(dirname "$0")/../bindings/foreign/common.sh"
sources=$SHUNT_SOURCE/test/mpi
mpicc -g -Wall -Werror -pthread -o report "$sources/report.c"
export SHUNT_MCA_mpi_report=1 SHUNT_MCA_mpi_report_calls=100

# reports HEADING COMMAND...: it prints one table.
reports() {
    succeeds "${@:2}"
    expect_count 1 'MPI report of' err
    expect "^shunt: rank [0-9]+ on [^ ]+: MPI report of [a-z_]+: $1, [0-9.]+ s" err
}

# expect_calls 'NAME CALLS BYTES'...: the table has just these calls.
expect_calls() {
    diff <(printf 'MPI_%s\n' "$@" | sort) <(awk '/^  MPI_/ { print $1, $2, $3 }' err | sort) >&2 ||
        fail "the calls are not as expected in:"$'\n'"$(cat err)"
}

# expect_figure PATTERN CONDITION: there is such a row, and awk finds the condition true of it.
expect_figure() {
    awk "/$1/ && ($2) { found = 1 } END { exit !found }" err || fail "not $2 for $1 in:"$'\n'"$(cat err)"
}

# expect_known RANKS: the figures of "report known", with from 3 to 8 ranks or with one.
expect_known() {
    local n=$1 each=() name
    for name in Comm_{rank,size,create_keyval,set_attr,delete_attr,free_keyval} Barrier Irecv Recv_init Send_init \
        Type_{vector,commit,free} Win_{allocate,free} File_{open,close}; do
        each+=("$name $n -")
    done
    for name in Request_free Send Comm_set_errhandler Win_fence; do each+=("$name $((2 * n)) -"); done
    expect_calls "${each[@]}" "Isend $n $((n << 20))" "Waitall $((6 * n)) -" "Startall $((5 * n)) $((5 * 64 * n))" \
        "Sendrecv $((2 * n)) $((65 * n))" "Allreduce $n $((4000 * n))" "Alltoallw $n $((4 * n * n))" \
        "Gatherv $n $((4 * n))" "Put $n $((400 * n))" "File_write_at_all $n $((8 * n))"
    local shortest=$((n == 1 ? 2 : n)) short=$n
    ((n > 1)) || short=-
    diff <(printf '%s\n' "0 B $n - - -" "up to 8 B - $shortest - $n" "up to 64 B $((5 * n)) $short - -" \
        "up to 512 B $n - $n -" "up to 4 KiB - $n - -" "up to 2 MiB $n - - -") \
        <(awk '/^  (0 B|up to|over) / { $1 = $1; print }' err) >&2 || fail "the sizes are wrong in:"$'\n'"$(cat err)"
    # shellcheck disable=SC2016 # for awk
    expect_figure '^  MPI_Comm_delete_attr ' '$6 >= 0.05 && $6 <= $5 && $5 <= $7'
    # shellcheck disable=SC2016
    expect_figure '^  In MPI ' '$7 >= 0.05'
}

# expect_bytes TRANSPORT RANKS: it has carried each rank's long message once, and little else.
expect_bytes() { expect_figure "^  $1 " "\$2 >= $2 * 2^20 && \$2 < $2 * 1.5 * 2^20 && \$3 == 0"; }

echo "known figures"
reports '5 ranks' mpirun -n 5 ./report known
expect_known 5
expect_bytes sm 5
refute '^  tcp ' err
# The figures are then a long message, which the parent has to pull.
tcp=(--mca btl "self,tcp" --mca btl_tcp_if_include lo --mca btl_tcp_eager_limit 64)
reports '3 ranks' mpirun -n 3 "${tcp[@]}" ./report known
expect_known 3
expect_figure '^  tcp ' "\$2 >= 3 * 2^20"
refute '^  sm ' err

echo "a singleton, and the rows that do not fit"
reports '1 rank' ./report known
expect_known 1
refute Imbalance err
reports '1 rank' env SHUNT_MCA_mpi_report_calls=2 ./report known
expect_count 2 '^  MPI_' err
expect '^  28 more ' err
expect '^  In MPI +44 +1053377 ' err

echo "imbalance"
reports '2 ranks' mpirun -n 2 ./report slow
# shellcheck disable=SC2016
expect_figure '^  Outside MPI ' '$6 >= 0.1 && $5 <= $4 && $4 <= $6'
expect "^  Imbalance: rank $(awk '/^  Outside MPI/ { print $7 }' err) spent [0-9.]+ s \([0-9.]+%\) more outside MPI" err

echo "threads, sessions and a spawned job"
reports '2 ranks' mpirun -n 2 ./report threads
expect_calls 'Comm_rank 2 -' 'Comm_size 2 -' 'Send 1200 4800' 'Recv 1200 -'
reports '3 ranks' mpirun -n 3 ./report sessions
expect_calls 'Session_init 3 -' {Group_from_session_pset,Comm_create_from_group,{Comm,Group}_free,Session_finalize}' 6 -' \
    'Bcast 6 240'
succeeds mpirun -n 2 ./report spawn
expect_count 1 'MPI report of report: 2 ranks' err
expect_count 1 'MPI report of report: 1 rank' err

echo "ranks that disagree, or die"
off=(env SHUNT_MCA_mpi_report=0 ./report)
for options in "" "--with-ft ulfm"; do
    read -ra launch <<<"mpirun $options"
    quietly "${launch[@]}" -n 2 "${off[@]}"
    # Rank 3's figures pass through rank 2 to rank 0.
    reports '1 of 4 ranks' "${launch[@]}" -n 3 "${off[@]}" : -n 1 ./report
    expect_calls 'Comm_rank 1 -' 'Comm_size 1 -'
    reports '1 of 3 ranks' "${launch[@]}" -n 1 ./report : -n 2 "${off[@]}"
done
reports '4 of 5 ranks' mpirun --with-ft ulfm -n 5 ./report death
reports '4 of 5 ranks' mpirun --with-ft ulfm -n 5 "${tcp[@]}" ./report death
expect_calls {Comm_rank,Comm_size,Comm_set_errhandler,Barrier,Recv}' 4 -'

echo "the other ABIs"
[[ -e $SHUNT_PREFIX/include/mpif.h ]] || lab_is_missing "Shunt was built without Fortran: install gfortran"
read -ra wrapper <<<"$(foreign)"
for abi in ompi mpich; do
    build $abi cc -w -pthread "$sources/report.c" -o foreign
    reports '3 ranks' mpirun -n 3 "${wrapper[@]}" ./foreign known
    expect_known 3
done

# from_fortran COMPILER INTERFACE [WRAPPER...]
from_fortran() {
    echo "$1, $2"
    succeeds "$1" "-DINTERFACE_$2" -fallow-argument-mismatch "$sources/report.F90" -o fortran
    reports '2 ranks' mpirun -n 2 "${@:3}" ./fortran
    expect_calls 'Bcast 2 80' 'Iallreduce 2 40' 'Wait 2 -'
}
for interface in mpifh mpi f08; do from_fortran mpifort $interface; done
from_fortran mpifort.openmpi mpi "${wrapper[@]}"
from_fortran mpifort.mpich f08 "${wrapper[@]}"
