/* Two ranks swap large messages from memory that a cache of registrations, or a fork, would get wrong. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Of a message: a few ranges, or where locked memory is limited, more than can be pinned. */
static int length;
enum { short_length = 160 << 10, long_length = 1 << 20 };

static int rank;

static void require(int condition, const char* what) {
    if (condition) return;
    fprintf(stderr, "memory: rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static unsigned long word(size_t index, int sender, int step) {
    return index << 16 | (unsigned long)step << 8 | (unsigned long)sender;
}

static void fill(unsigned long* data, int step) {
    for (size_t i = 0; i < length / sizeof *data; ++i) data[i] = word(i, rank, step);
}

static int holds(const unsigned long* data, int sender, int step) {
    for (size_t i = 0; i < length / sizeof *data; ++i)
        if (data[i] != word(i, sender, step)) return 0;
    return 1;
}

static unsigned long* map_at(void* address) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    void* memory = mmap(address, length, PROT_READ | PROT_WRITE, flags, -1, 0);
    require(memory != MAP_FAILED, "mmap failed");
    return memory;
}

static void swap(const unsigned long* out, unsigned long* in, int step, void (*meanwhile)(void)) {
    MPI_Request requests[2];
    MPI_Irecv(in, length, MPI_BYTE, 1 - rank, step, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, length, MPI_BYTE, 1 - rank, step, MPI_COMM_WORLD, &requests[1]);
    if (meanwhile) {
        MPI_Barrier(MPI_COMM_WORLD); /* by now the messages have matched */
        meanwhile();
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    require(holds(in, 1 - rank, step), "received stale or wrong bytes");
}

static void run_a_command(void) {
    const int status = system("exit 7");
    require(WIFEXITED(status) && WEXITSTATUS(status) == 7, "system() failed");
}

static const unsigned long* inherited;
static int child_may_go[2];
static pid_t child;

/* The child keeps its share of the pages while the parent goes on to write to them and send them again. */
static void start_a_child(void) {
    require(pipe(child_may_go) == 0, "pipe failed");
    child = fork();
    require(child >= 0, "fork failed");
    char go;
    if (child == 0) _exit(read(child_may_go[0], &go, 1) == 1 && holds(inherited, rank, 6) ? 0 : 1);
}

static void end_the_child(void) {
    int status = -1;
    require(write(child_may_go[1], "", 1) == 1 && waitpid(child, &status, 0) == child, "lost the child");
    require(status == 0, "the child did not see its memory as it was at the fork");
}

/* Two buffers, one after the other, whose registrations are counted on their way to libibverbs. */
static _Atomic(char*) arena;
enum { arena_length = 2 * short_length };
static atomic_int registrations_made;
static _Atomic(struct ibv_mr*) registrations[1 << 16]; /* null once deregistered */

static int touches_arena(const char* data, size_t size) {
    return arena && (uintptr_t)data < (uintptr_t)arena + arena_length && (uintptr_t)arena < (uintptr_t)data + size;
}

static int is_arena_pinned(void) {
    for (int i = 0; i < registrations_made; ++i)
        if (registrations[i]) return 1;
    return 0;
}

static void* verb(const char* name) {
    return dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

struct ibv_mr* ibv_reg_mr_iova2(struct ibv_pd* pd, void* addr, size_t size, uint64_t iova, unsigned access) {
    __typeof__(ibv_reg_mr_iova2)* real;
    *(void**)&real = verb("ibv_reg_mr_iova2");
    struct ibv_mr* region = real(pd, addr, size, iova, access);
    if (!region || !touches_arena(addr, size)) return region;
    require((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0, "a peer may write to the program");
    registrations[registrations_made++] = region;
    return region;
}

int ibv_dereg_mr(struct ibv_mr* mr) {
    __typeof__(ibv_dereg_mr)* real;
    *(void**)&real = verb("ibv_dereg_mr");
    for (int i = 0; i < registrations_made; ++i)
        if (registrations[i] == mr) registrations[i] = NULL;
    return real(mr);
}

static void swap_arena(void) {
    static int step = 10;
    fill((unsigned long*)arena, ++step);
    swap((unsigned long*)arena, (unsigned long*)(arena + length), step, NULL);
}

/* Until so many swaps in a row have needed no registration on either rank. How soon depends on the ranges' timing. */
static void swap_until_cached(int wanted) {
    for (int swaps = 0, streak = 0; streak < wanted; ++swaps) {
        require(swaps < 200, "memory is registered again and again");
        const int before = registrations_made;
        swap_arena();
        int made = registrations_made - before;
        MPI_Allreduce(MPI_IN_PLACE, &made, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        streak = made == 0 ? streak + 1 : 0;
    }
}

static void map_arena(int protection, int flags, int file) {
    require(
        syscall(SYS_mmap, (char*)arena, (size_t)arena_length, protection, flags | MAP_FIXED, file, 0L) == (long)arena,
        "mmap failed");
}

static void map_anew(void) {
    map_arena(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void discard(void) {
    require(madvise(arena, arena_length, MADV_DONTNEED) == 0, "madvise failed");
}

static void move_away(void) {
    void* moved = mremap(arena, arena_length, arena_length, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    require(moved != MAP_FAILED && munmap(moved, arena_length) == 0, "mremap failed");
}

/* The kernel sends no event for this. */
static void attach_shared_memory(void) {
    const int segment = shmget(IPC_PRIVATE, arena_length, 0600);
    require(shmat(segment, arena, SHM_REMAP) == arena && shmctl(segment, IPC_RMID, NULL) == 0, "shmat failed");
}

/* The pages stay, and the next write must not be given copies of them. */
static void protect_for_a_while(void) {
    require(mprotect(arena, arena_length, PROT_READ) == 0 && mprotect(arena, arena_length, PROT_READ | PROT_WRITE) == 0,
            "mprotect failed");
}

/* Likewise, while the child shares them. */
static void fork_and_go_on(void) {
    fill((unsigned long*)arena, 6);
    inherited = (unsigned long*)arena;
    start_a_child();
    swap_arena();
    end_the_child();
}

/* Memory that was never written is one shared page of zeroes, until it is. */
static void send_untouched_memory(void) {
    map_anew();
    require(mprotect(arena, length, PROT_READ) == 0, "mprotect failed");
    MPI_Sendrecv(arena, length, MPI_BYTE, 1 - rank, 0, arena + length, length, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    require(mprotect(arena, length, PROT_READ | PROT_WRITE) == 0, "mprotect failed");
}

static void truncate_a_file(void) {
    const int file = memfd_create("arena", 0);
    require(ftruncate(file, arena_length) == 0, "cannot make a file");
    map_arena(PROT_READ | PROT_WRITE, MAP_SHARED, file);
    swap_arena();
    require(ftruncate(file, 0) == 0 && ftruncate(file, arena_length) == 0 && close(file) == 0, "ftruncate failed");
}

/* Without any call to MPI. */
static void see_freed_memory_unpinned(void) {
    map_anew();
    for (int waits = 0; is_arena_pinned(); ++waits) {
        require(waits < 2400, "freed memory stays pinned");
        usleep(50000);
    }
}

static void change_cached_memory(void) {
    arena = mmap(NULL, arena_length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(arena != MAP_FAILED, "mmap failed");
    swap_until_cached(4);
    require(registrations_made != 0, "no memory was registered");
    printf("memory: rank %d needed %d registrations\n", rank, (int)registrations_made);

    void (*const changes[])(void) = {map_anew,
                                     discard,
                                     move_away,
                                     protect_for_a_while,
                                     fork_and_go_on,
                                     send_untouched_memory,
                                     see_freed_memory_unpinned,
                                     attach_shared_memory};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; ++i) {
        swap_until_cached(1);
        changes[i]();
        swap_arena();
    }
    truncate_a_file();
    swap_arena();
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    unsigned long *out = NULL, *in = NULL;
    struct rlimit locked;
    const int is_limited = getrlimit(RLIMIT_MEMLOCK, &locked) != 0 || locked.rlim_cur != RLIM_INFINITY;
    length = is_limited ? long_length : short_length;

    /* New pages at the same addresses each time, the last of them read-only. */
    for (int step = 0; step < 3; ++step) {
        out = map_at(out);
        in = map_at(in);
        fill(out, step);
        if (step == 2) require(mprotect(out, length, PROT_READ) == 0, "mprotect failed");
        swap(out, in, step, NULL);
    }
    out = map_at(out);

    for (int step = 3; step < 5; ++step) {
        unsigned long* allocated = NULL;
        MPI_Alloc_mem(length, MPI_INFO_NULL, &allocated);
        fill(allocated, step);
        swap(allocated, in, step, NULL);
        MPI_Free_mem(allocated);
    }

    fill(out, 5);
    swap(out, in, 5, run_a_command);
    fill(out, 6);
    inherited = out;
    swap(out, in, 6, start_a_child);
    fill(out, 7);
    swap(out, in, 7, NULL);
    end_the_child();

    if (!is_limited) change_cached_memory();

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("memory: OK");
    MPI_Finalize();
    return 0;
}
