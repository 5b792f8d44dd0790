/* probe MODE [RANK [CODE]]: an MPI program that behaves, or misbehaves, in the ways that a launcher must handle. */
#include <dirent.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;

static void require(int condition, const char* what) {
    if (condition) return;
    fprintf(stderr, "probe: rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 99);
}

/* Passes messages from 1 byte to 4 MiB round the ring, and checks them. */
static void exchange(void) {
    enum { longest = 1 << 22 };
    static unsigned char sent[longest], received[longest];
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int shift = 22; shift >= 0; shift -= 11) {
        const int length = longest >> shift;
        for (int at = 0; at < length; ++at) sent[at] = (unsigned char)(at % 251 + rank);
        MPI_Sendrecv(sent, length, MPI_BYTE, next, 0, received, length, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        int right = 1;
        for (int at = 0; at < length; ++at) right &= received[at] == (unsigned char)(at % 251 + previous);
        require(right, "a message was damaged");
    }
}

static void hello(void) {
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, found, *application;
    MPI_Get_processor_name(host, &length);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &found);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d of %d on %s, part %d\n", rank, size, host, found ? *application : -1);
}

static void wait_for_ever(void) {
    MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The signal is blocked only now, so that any thread of the library that had it unblocked would die of it. */
static void take_signal(void) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGUSR1);
    MPI_Barrier(MPI_COMM_WORLD);
    int signal;
    require(sigwait(&wanted, &signal) == 0, "the signal was lost");
}

static void start_children(const char* self) {
    exchange();
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) exit(0); /* which runs the library's destructors */
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the forked child failed");
    char command[4200];
    snprintf(command, sizeof command, "'%s' hello", self);
    require(system(command) == 0, "the MPI program under system() failed");
    exchange();
}

static void count_descriptors(void) {
    exchange();
    DIR* listing = opendir("/proc/self/fd");
    int count = -3; /* ., .. and the listing's own */
    while (listing != NULL && readdir(listing) != NULL) ++count;
    if (listing != NULL) closedir(listing);
    printf("descriptors %d\n", count);
}

__attribute__((noinline, no_sanitize("undefined"))) static void write_to(volatile int* address) {
    *address = 1;
}

static void misbehave(const char* mode, int code) {
    if (strcmp(mode, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, code);
    if (strcmp(mode, "exit") == 0) _exit(code);
    if (strcmp(mode, "crash") == 0) write_to((int*)(size_t)code);
    require(0, "no such mode");
}

/* Rank 0 dawdles before a call, and leaves a file as it goes in. No rank may come out and find none. */
static void arrive_late(const char* file) {
    if (strcmp(getenv(getenv("PMIX_RANK") ? "PMIX_RANK" : "PMI_RANK"), "0") != 0) return;
    usleep(300000);
    fclose(fopen(file, "w"));
}

static int wait_for_latecomer(void) {
    arrive_late("in-init");
    MPI_Init(NULL, NULL);
    const int left_init_early = access("in-init", F_OK) != 0;
    arrive_late("in-finalize");
    MPI_Finalize();
    if (left_init_early) puts("MPI_Init did not wait");
    if (access("in-finalize", F_OK) != 0) puts("MPI_Finalize did not wait");
    return 0;
}

int main(int argc, char** argv) {
    if (argc > 1 && strcmp(argv[1], "late") == 0) return wait_for_latecomer();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char* mode = argc > 1 ? argv[1] : "hello";
    const int chosen = argc > 2 && atoi(argv[2]) == rank;
    const int code = argc > 3 ? atoi(argv[3]) : 0;

    if (strcmp(mode, "hello") == 0) {
        hello();
    } else if (strcmp(mode, "exchange") == 0) {
        exchange();
        hello();
    } else if (strcmp(mode, "signal") == 0) {
        take_signal();
    } else if (strcmp(mode, "children") == 0) {
        start_children(argv[0]);
    } else if (strcmp(mode, "descriptors") == 0) {
        count_descriptors();
    } else if (strcmp(mode, "return") != 0) {
        printf("rank %d waits as process %d\n", rank, getpid());
        if (strcmp(mode, "wait") == 0) fflush(stdout); /* the others leave that to the library */
        MPI_Barrier(MPI_COMM_WORLD);
        if (chosen) misbehave(mode, code);
        wait_for_ever();
    }
    MPI_Finalize();
    if (strcmp(mode, "return") != 0) return 0;
    if (chosen) return code;
    /* Outlives the rank that failed: the test makes this file once mpirun has noticed. */
    while (access("noticed", F_OK) != 0) usleep(10000);
    printf("rank %d finished\n", rank);
    return 0;
}
