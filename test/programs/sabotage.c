/* Linked with the checked program, through the profiling interface, to show that it can fail.
 * The variable SABOTAGE names one wrong thing that a library might do, or one fault that it must survive. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static int wanted(const char* fault) {
    const char* name = getenv("SABOTAGE");
    return name != NULL && strcmp(name, fault) == 0;
}

int MPI_Recv(void* buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status* status) {
    static char* earlier;
    if (earlier != NULL) *earlier = 0;
    earlier = NULL;

    const int result = PMPI_Recv(buffer, count, type, source, tag, comm, status);
    if (type != MPI_BYTE || count < 100 || source == MPI_ANY_SOURCE) return result;
    char* bytes = buffer;
    if (wanted("flip")) bytes[count - 1] ^= 1;
    if (wanted("overrun")) bytes[count] = 0;
    if (wanted("late-write")) earlier = bytes + count / 2;
    return result;
}

/* Delivers a short message twice. */
int MPI_Isend(const void* buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request* request) {
    if (wanted("repeat") && count > 0 && count < 64) {
        static char copy[64];
        memcpy(copy, buffer, (size_t)count);
        PMPI_Isend(copy, count, type, peer, tag, comm, request);
        PMPI_Request_free(request);
    }
    return PMPI_Isend(buffer, count, type, peer, tag, comm, request);
}

/* Calls a send complete while the library still needs its buffer. */
int MPI_Issend(const void* buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Request* request) {
    if (!wanted("early-completion")) return PMPI_Issend(buffer, count, type, peer, tag, comm, request);
    PMPI_Issend(buffer, count, type, peer, tag, comm, request);
    PMPI_Request_free(request);
    return PMPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm, request);
}

/* Lets a later message overtake an earlier one from the same source. */
int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
    const int result = PMPI_Probe(source, tag, comm, status);
    if (!wanted("overtake")) return result;
    MPI_Status later;
    int found = 0;
    PMPI_Iprobe(status->MPI_SOURCE, status->MPI_TAG + 1, comm, &found, &later);
    if (found && status->MPI_TAG > 0) *status = later;
    return result;
}

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    return PMPI_Allreduce(in, out, wanted("short-reduction") && count > 0 ? count - 1 : count, type, op, comm);
}

/* Breaks one of this process's connections on the example BTL, another each time. */
static void cut_a_socket(int which) {
    int sockets[8], count = 0;
    for (int fd = 3; fd < 256 && count < 8; ++fd) {
        int type = 0;
        struct sockaddr_storage peer;
        socklen_t type_length = sizeof type, peer_length = sizeof peer;
        if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_length) != 0 || type != SOCK_SEQPACKET) continue;
        if (getpeername(fd, (struct sockaddr*)&peer, &peer_length) == 0) sockets[count++] = fd;
    }
    if (count > 1) shutdown(sockets[which % count], SHUT_RDWR);
}

int MPI_Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
    static int calls;
    if (wanted("cut-socket") && ++calls % 200 == 0) cut_a_socket(calls / 200);
    return PMPI_Waitany(count, requests, index, status);
}
