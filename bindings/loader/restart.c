#include "bindings/loader/restart.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bindings/loader/elf_object.h"
#include "bindings/loader/small_libc.h"

static const char tunable[] = "glibc.rtld.optional_static_tls=";

/* What undo_restart() puts back: the process's name, a slash, and the whole entry of GLIBC_TUNABLES if it had one. */
#define BEFORE_RESTART "SHUNT_BEFORE_RESTART"

static char** entry_of(const char* start) {
    char** entry = initial_environment;
    while (*entry && strncmp(*entry, start, strlen(start)) != 0) ++entry;
    return entry;
}

/* The part of the reserve that the tunable sets. glibc keeps about 1 KiB more, which is left for dlopen. */
static size_t present_reserve(const char* tunables) {
    size_t bytes = 512;
    for (const char* digit = tunables; (digit = strstr(digit, tunable));)
        for (bytes = 0, digit += strlen(tunable); *digit >= '0' && *digit <= '9'; ++digit)
            bytes = 10 * bytes + (*digit - '0');
    return bytes;
}

/* Linux allows a command and its environment 6 MiB, their pointers included. */
struct Command {
    char words[6 << 20];
    char* pointers[(6 << 20) / sizeof(char*)];
    char setting[256 << 10];
    char before[256 << 10];
    char program[PATH_MAX];
};

/* The kernel's record of the command is used because it is also right for "ld.so PROGRAM". */
static void execute_again(struct Command* command) {
    const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    size_t length = 0;
    for (ssize_t more = 0; (more = read(file, command->words + length, sizeof command->words - length)) > 0;)
        length += more;
    close(file);

    char** next = command->pointers;
    for (size_t word = 0; word < length; word += strlen(command->words + word) + 1) *next++ = command->words + word;
    char** const environment = ++next;
    *next++ = command->setting;
    if (*command->before) *next++ = command->before;
    for (char** entry = initial_environment; *entry; ++entry)
        if (strncmp(*entry, command->setting, strcspn(command->setting, "=") + 1) != 0) *next++ = *entry;
    if (readlink("/proc/self/exe", command->program, sizeof command->program - 1) > 0)
        execve(command->program, command->pointers, environment);
}

static void record_present_state(struct Command* command) {
    char name[32];
    const int file = open("/proc/self/comm", O_RDONLY | O_CLOEXEC);
    const ssize_t length = read(file, name, sizeof name); /* with a newline */
    close(file);
    snprintf(command->before, sizeof command->before, BEFORE_RESTART "=%.*s/%s", length > 0 ? (int)length - 1 : 0, name,
             *entry_of("GLIBC_TUNABLES=") ?: "");
}

/* Returns only if it fails. */
static void restart_with(const char* variable, const char* separator, const char* addition, bool to_be_undone) {
    struct Command* const command =
        mmap(NULL, sizeof *command, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (command == MAP_FAILED) return;
    const char* const present = getenv(variable) ?: "";
    snprintf(command->setting, sizeof command->setting, "%s=%s%s%s", variable, present, *present ? separator : "",
             addition);
    if (to_be_undone && !getenv(BEFORE_RESTART)) record_present_state(command);
    execute_again(command);
    munmap(command, sizeof *command);
}

void make_room_for_tls_of(const char* library) {
    static size_t needed;
    static bool in_valgrind; /* which the program would leave by starting again */
    in_valgrind = in_valgrind || strstr(library, "/vgpreload_");
    needed += elf_file_tls_size(library);
    if (in_valgrind || needed <= present_reserve(getenv("GLIBC_TUNABLES") ?: "")) return;
    const size_t for_later_libraries = 4096;
    char setting[64];
    snprintf(setting, sizeof setting, "%s%zu", tunable, needed + for_later_libraries);
    restart_with("GLIBC_TUNABLES", ":", setting, true);
}

static void remove_entry(char** entry) {
    for (; *entry; ++entry) entry[0] = entry[1];
}

/* The program's environ is this same array. */
void undo_restart(void) {
    char* const before = getenv(BEFORE_RESTART);
    if (!before) return;
    remove_entry(entry_of(BEFORE_RESTART "="));
    const size_t length = strcspn(before, "/");
    char** const tunables = entry_of("GLIBC_TUNABLES=");
    if (!before[length] || !*tunables) return;
    if (before[length + 1])
        *tunables = before + length + 1;
    else
        remove_entry(tunables);

    const int file = open("/proc/self/comm", O_WRONLY | O_CLOEXEC);
    if (file < 0) return;
    (void)!write(file, before, length);
    close(file);
}

void keep_valgrind_from_freeing_libc(void) {
    if (!strstr(getenv("VALGRIND_OPTS") ?: "", "--run-libc-freeres"))
        restart_with("VALGRIND_OPTS", " ", "--run-libc-freeres=no", false);
    if (!strstr(getenv("GLIBC_TUNABLES") ?: "", "glibc.pthread.stack_cache_size="))
        restart_with("GLIBC_TUNABLES", ":", "glibc.pthread.stack_cache_size=0", false);
}
