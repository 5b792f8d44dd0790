! The numbers whose formats differ between processors, in reductions and in external32. contrib/cross runs it.
program number_formats
    use, intrinsic :: iso_c_binding, only: c_long_double
    use, intrinsic :: iso_fortran_env, only: int8, int16
    use mpi_f08
    implicit none
    real(16), parameter :: small = 2.0_16**(-60)
    real(16) :: quad, back
    complex(16) :: pair
    real(c_long_double) :: long
    integer(int16) :: half
    integer(int8) :: packed(16), expected(16)
    integer(MPI_ADDRESS_KIND) :: position
    integer :: ranks

    call MPI_Init()
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (ranks /= 2) error stop 'it needs two ranks'

    quad = 1 + small
    call MPI_Allreduce(MPI_IN_PLACE, quad, 1, MPI_REAL16, MPI_SUM, MPI_COMM_WORLD)
    if (quad /= 2 + 2 * small) error stop 'the sum of MPI_REAL16'
    pair = cmplx(3, 1, 16)
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_COMPLEX32, MPI_PROD, MPI_COMM_WORLD)
    if (pair /= cmplx(8, 6, 16)) error stop 'the product of MPI_COMPLEX32'
    long = real(1 + small, c_long_double)
    call MPI_Allreduce(MPI_IN_PLACE, long, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD)
    if (long /= real(quad, c_long_double)) error stop 'the sum of MPI_LONG_DOUBLE'

    ! In binary16, 1 + 1 = 2. GCC has no such type on POWER, where REAL(16) is a pair of doubles.
    if (digits(quad) /= 106) then
        half = int(z'3c00', int16)
        call MPI_Allreduce(MPI_IN_PLACE, half, 1, MPI_REAL2, MPI_SUM, MPI_COMM_WORLD)
        if (half /= int(z'4000', int16)) error stop 'the sum of MPI_REAL2'
    end if

    ! 2 + 2**-59 in binary128.
    expected = 0
    expected(1) = 64
    expected(10) = 16
    position = 0
    call MPI_Pack_external('external32', quad, 1, MPI_REAL16, packed, 16_MPI_ADDRESS_KIND, position)
    if (any(packed /= expected)) error stop 'MPI_REAL16 to external32'
    position = 0
    call MPI_Unpack_external('external32', packed, 16_MPI_ADDRESS_KIND, position, back, 1, MPI_REAL16)
    if (back /= quad) error stop 'MPI_REAL16 from external32'
    position = 0
    call MPI_Pack_external('external32', long, 1, MPI_LONG_DOUBLE, packed, 16_MPI_ADDRESS_KIND, position)
    if (any(packed /= expected)) error stop 'MPI_LONG_DOUBLE to external32'
    call MPI_Finalize()
end
