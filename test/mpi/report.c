/* Programs whose calls and sizes are known, for report.sh. The first argument chooses one. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { most_ranks = 8, long_message = 1 << 20, threads = 3, messages_per_thread = 200 };
static int rank, size, left, right;
static int out[long_message / sizeof(int)], in[long_message / sizeof(int)];

/* A profiler of the program's own. */
static int barriers;
int MPI_Barrier(MPI_Comm comm) {
    ++barriers;
    return PMPI_Barrier(comm);
}

static void check(int holds) {
    if (!holds) abort();
}

static void find_place(MPI_Comm comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static void point_to_point(void) {
    MPI_Request requests[2];
    MPI_Irecv(in, long_message, MPI_BYTE, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, long_message, MPI_BYTE, right, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    MPI_Datatype every_other;
    MPI_Type_vector(16, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Recv_init(in, 16, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(out, 1, every_other, right, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Type_free(&every_other);
    for (int round = 0; round < 5; ++round) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    for (int each = 0; each < 2; ++each) MPI_Request_free(&requests[each]);

    MPI_Sendrecv(out, 65, MPI_BYTE, right, 0, in, 65, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 0, MPI_BYTE, right, 0, in, 0, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    /* Neither sends anything. */
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    check(MPI_Send(out, 1, MPI_INT, size, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void collectives(void) {
    int counts[most_ranks], places[most_ranks], byte_places[most_ranks];
    MPI_Datatype types[most_ranks];
    for (int each = 0; each < size; ++each)
        counts[each] = 1, places[each] = each, byte_places[each] = 4 * each, types[each] = MPI_INT;
    MPI_Allreduce(out, in, 1000, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Alltoallw(out, counts, byte_places, types, in, counts, byte_places, types, MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Gatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, 0, MPI_COMM_WORLD);
    else
        MPI_Gatherv(out, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
}

static void window_and_file(void) {
    MPI_Win window;
    int* base = NULL;
    MPI_Win_allocate(1024, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 100, MPI_INT, right, 0, 100, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 8 * (MPI_Offset)rank, out, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* The sleep belongs to the call that deletes the attribute, and the barrier to itself. */
static int meet_late(MPI_Comm comm, int key, void* value, void* state) {
    (void)comm, (void)key, (void)value, (void)state;
    nanosleep(&(struct timespec){0, 50000000}, NULL);
    return MPI_Barrier(MPI_COMM_WORLD);
}

static void callback(void) {
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet_late, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Comm_free_keyval(&key);
    check(barriers == 1);
}

static void* ping_pong(void* tag) {
    for (int round = 0, word = 0; round < 2 * messages_per_thread; ++round) {
        if (round % 2 == rank)
            MPI_Send(&word, 1, MPI_INT, right, *(int*)tag, MPI_COMM_WORLD);
        else
            MPI_Recv(&word, 1, MPI_INT, left, *(int*)tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void with_threads(void) {
    pthread_t others[threads];
    int tags[threads];
    for (int each = 0; each < threads; ++each)
        tags[each] = each, check(pthread_create(&others[each], NULL, ping_pong, &tags[each]) == 0);
    for (int each = 0; each < threads; ++each) pthread_join(others[each], NULL);
}

#if MPI_VERSION >= 4
static void in_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "report", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Bcast_c(in, 10, MPI_INT, 0, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
#endif

/* The two jobs stay connected to the end. */
static void spawn(char* program) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(program, (char*[]){"spawn", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
}

/* It dies only once all have left MPI_Init. */
static void lose_rank_0(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) raise(SIGKILL);
    check(MPI_Recv(in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
}

int main(int count, char** words) {
    const char* const choice = count > 1 ? words[1] : "";
#if MPI_VERSION >= 4
    if (strcmp(choice, "sessions") == 0) return in_session(), in_session(), 0;
#endif
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    find_place(MPI_COMM_WORLD);
    if (strcmp(choice, "known") == 0) point_to_point(), collectives(), window_and_file(), callback();
    if (strcmp(choice, "threads") == 0) with_threads();
    if (strcmp(choice, "spawn") == 0) spawn(words[0]);
    if (strcmp(choice, "death") == 0) lose_rank_0();
    if (strcmp(choice, "slow") == 0 && rank == 1) nanosleep(&(struct timespec){0, 100000000}, NULL);
    return MPI_Finalize();
}
