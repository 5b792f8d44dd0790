! For report.sh. With mpi_f08 the sections have gaps, so the binding makes datatypes, copies and requests of its own.
program report
#if defined(INTERFACE_f08)
    use mpi_f08
    implicit none
    type(MPI_Request) :: request
#elif defined(INTERFACE_mpi)
    use mpi
    implicit none
    integer :: request
#else
    implicit none
    include 'mpif.h'
    integer :: request
#endif
    integer :: e, mine(20), theirs(20)

    mine = 1
    call MPI_Init(e)
    call MPI_Bcast(mine(1:20:2), 10, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
#if defined(INTERFACE_f08)
    call MPI_Iallreduce(mine(1:20:4), theirs(1:20:4), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, e)
#else
    call MPI_Iallreduce(mine, theirs, 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, e)
#endif
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call MPI_Finalize(e)
end
