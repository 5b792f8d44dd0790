/* leaky [memory|handles]: a correct program, or one that leaks those. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A stale pointer on the stack may hide one leak from a checker, but not so many. */
enum { leaks = 20, length = 1 << 20 };

static void* do_nothing(void* unused) {
    return unused;
}

/* Each rank in turn sends into fresh memory, and waits, so that it has time to copy a part itself. */
static void exchange(MPI_Comm comm) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    char* const expected = malloc(length);
    memset(expected, 7, length);
    for (int round = 0; size == 2 && round < 8; ++round) {
        if (rank == round % 2) {
            MPI_Send(expected, length, MPI_CHAR, 1 - rank, 0, comm);
            continue;
        }
        char* const received = malloc(length);
        MPI_Recv(received, length, MPI_CHAR, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
        if (memcmp(received, expected, length) != 0) MPI_Abort(comm, 1);
        free(received);
    }
    free(expected);
    int total;
    MPI_Allreduce(&size, &total, 1, MPI_INT, MPI_SUM, comm);
    if (total != size * size) MPI_Abort(comm, 1);
}

static void leak_memory(void) {
    for (int count = 0; count < leaks; ++count) MPI_Bcast(calloc(1, 1234), 1234, MPI_CHAR, 0, MPI_COMM_WORLD);
}

static void leak_handles(void) {
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Request request;
    for (int count = 0; count < leaks; ++count) MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Send_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
}

int main(int count, char** arguments) {
    MPI_Init(NULL, NULL);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    exchange(comm);
    MPI_Comm_free(&comm);

    /* Neither of these is a leak. */
    pthread_t thread;
    pthread_create(&thread, NULL, do_nothing, NULL);
    pthread_join(thread, NULL);
    MPI_Datatype never_to_be_freed;
    MPI_Type_create_f90_integer(9, &never_to_be_freed);

    MPI_Info freed_late = MPI_INFO_NULL;
    if (count > 1) {
        MPI_Info_create(&freed_late);
        strcmp(arguments[1], "memory") == 0 ? leak_memory() : leak_handles();
    }
    MPI_Finalize();
    if (freed_late != MPI_INFO_NULL) MPI_Info_free(&freed_late);
    puts("done");
    return 0;
}
