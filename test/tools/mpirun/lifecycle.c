/* lifecycle MODE [NUMBER]: MPI programs that start and end in awkward ways. They signal by files in their folder, such
 * as done.3, since the launcher may be in no state to carry their output. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;

static void require(int condition, const char* what) {
    if (condition) return;
    fprintf(stderr, "lifecycle: rank %d: %s\n", rank, what);
    exit(99);
}

static void mark(const char* stage) {
    char path[64];
    snprintf(path, sizeof path, "%s.%d", stage, rank);
    FILE* file = fopen(path, "w");
    require(file != NULL && fclose(file) == 0, "cannot make a file");
}

static void await(const char* stage, int of_rank) {
    char path[64];
    snprintf(path, sizeof path, "%s.%d", stage, of_rank);
    while (access(path, F_OK) != 0) usleep(2000);
}

static void mark_done(void) {
    mark("done");
}

static void exchange_with_all(MPI_Comm comm) {
    int own, size;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    for (int step = 1; step < size; ++step) {
        int got = -1;
        const int from = (own + size - step) % size;
        MPI_Sendrecv(&own, 1, MPI_INT, (own + step) % size, step, &got, 1, MPI_INT, MPI_ANY_SOURCE, step, comm,
                     MPI_STATUS_IGNORE);
        require(got == from, "a message is wrong");
    }
}

/* The launcher's network goes as soon as MPI_Init has returned everywhere, before any two ranks have met. */
static int lose_launcher(int last_status) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    mark("started");
    if (rank == 0) {
        for (int other = 1; other < size; ++other) await("started", other); /* until then they need the launcher */
        require(system("rail drop mgmt") == 0, "cannot drop mgmt");
        mark("dropped");
    }
    await("dropped", 0);
    exchange_with_all(MPI_COMM_WORLD);
    MPI_Finalize();
    return rank == size - 1 ? last_status : 0;
}

static int finalize_on_cue(void) {
    MPI_Init(NULL, NULL);
    exchange_with_all(MPI_COMM_WORLD);
    mark("ready");
    await("go", rank);
    mark("finalizing");
    return MPI_Finalize();
}

/* A communicator of the ranks from `first` to `last`. */
static void use_session(int first, int last) {
    MPI_Session session;
    MPI_Group world, group;
    MPI_Comm comm;
    int range[1][3] = {{first, last, 1}};
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    mark("opened");
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_range_incl(world, 1, range, &group);
    MPI_Comm_create_from_group(group, "lifecycle", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    exchange_with_all(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
}

/* Of five ranks, 0 never uses MPI. 1 talks to 2, which starts late, and 2 then to 3. 4 starts after they have left. */
static int some_sessions(int delay) {
    if (rank == 0 || rank == 2) await("opened", 1);
    if (rank == 2) sleep(delay);
    if (rank == 1 || rank == 2) use_session(1, 2);
    if (rank == 2 || rank == 3) use_session(2, 3);
    if (rank == 4) {
        for (int other = 0; other < 4; ++other) await("done", other);
        use_session(4, 4);
    }
    return 0;
}

/* All ranks look up a name that the first has published. Then they spawn this program, and talk to it. */
static int names_and_spawn(const char* self) {
    const char* service = "a name = with spaces";
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other, all;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        if (rank == 0) require(MPI_Publish_name(service, MPI_INFO_NULL, "a = b") == MPI_SUCCESS, "cannot publish");
        MPI_Barrier(MPI_COMM_WORLD);
        require(MPI_Publish_name(service, MPI_INFO_NULL, "another") != MPI_SUCCESS, "published twice");
        require(MPI_Lookup_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS && strcmp(port, "a = b") == 0, "no name");
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) require(MPI_Unpublish_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS, "cannot unpublish");
        MPI_Barrier(MPI_COMM_WORLD);
        require(MPI_Lookup_name(service, MPI_INFO_NULL, port) != MPI_SUCCESS, "the name is still there");
        char* arguments[] = {"names-and-spawn", NULL};
        MPI_Comm_spawn(self, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    }
    MPI_Intercomm_merge(other, 0, &all);
    exchange_with_all(all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}

int main(int argc, char** argv) {
    const char* told = getenv(getenv("PMIX_RANK") ? "PMIX_RANK" : "PMI_RANK");
    require(argc > 1 && told != NULL, "usage: mpirun lifecycle MODE [NUMBER]");
    const char* mode = argv[1];
    const int number = argc > 2 ? atoi(argv[2]) : 0;
    rank = atoi(told);
    atexit(mark_done); /* first, so that it runs after the library has left the job */

    if (strcmp(mode, "lose-launcher") == 0) return lose_launcher(number);
    if (strcmp(mode, "finalize-on-cue") == 0) return finalize_on_cue();
    if (strcmp(mode, "some-sessions") == 0) return some_sessions(number);
    if (strcmp(mode, "names-and-spawn") == 0) return names_and_spawn(argv[0]);
    if (strcmp(mode, "session-without") == 0) {
        if (rank != number) use_session(0, 1);
        return 0;
    }
    if (strcmp(mode, "session-first") == 0 && rank == number) use_session(rank, rank);
    if (strcmp(mode, "init-without") == 0 && rank == number) return 0;
    MPI_Init(NULL, NULL);
    if (strcmp(mode, "abort-on-cue") == 0) {
        mark("ready");
        await("go", rank);
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
    if (strcmp(mode, "system") == 0 && rank == 0) require(system(argv[2]) == 0, "the command failed");
    if (strcmp(mode, "exit-early") == 0) {
        if (rank == number) return 0;
        for (;;) pause();
    }
    if (strcmp(mode, "late-finalize") == 0 && rank == 0) sleep(number);
    return MPI_Finalize();
}
