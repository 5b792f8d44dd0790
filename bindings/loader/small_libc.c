/* None of these sets errno. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): the C library asks for this name */
#include "bindings/loader/small_libc.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names are reserved ones */

const char* program_name;
char** initial_environment;

/* glibc gives a constructor the arguments of main. */
__attribute__((constructor)) static void remember_start(int count, char** arguments, char** environment) {
    program_name = count > 0 ? arguments[0] : "the program";
    initial_environment = environment;
}

static long call_kernel(long number, long a, long b, long c, long d, long e) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    long result = number;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, result __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
#elif defined(__powerpc64__)
    /* A failure sets a bit of the condition register, and gives a positive number. */
    register long r0 __asm__("r0") = number, result __asm__("r3") = a, r4 __asm__("r4") = b, r5 __asm__("r5") = c;
    register long r6 __asm__("r6") = d, r7 __asm__("r7") = e, r8 __asm__("r8") = 0;
    __asm__ volatile("sc\n\tbns+ 1f\n\tneg %1, %1\n1:"
                     : "+r"(r0), "+r"(result), "+r"(r4), "+r"(r5), "+r"(r6), "+r"(r7), "+r"(r8)
                     :
                     : "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
#else
    const long result = syscall(number, a, b, c, d, e, 0L); /* this brings the C library after all */
#endif
    return result < 0 && result > -4096 ? -1 : result;
}

#define KERNEL(name, a, b, c, d) call_kernel(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), 0)

/* clang-format off */
int open(const char* path, int flags, ...) { return (int)KERNEL(openat, AT_FDCWD, path, flags, 0); }
int close(int file) { return (int)KERNEL(close, file, 0, 0, 0); }
int access(const char* path, int mode) { return (int)KERNEL(faccessat, AT_FDCWD, path, mode, 0); }
off_t lseek(int file, off_t offset, int whence) { return KERNEL(lseek, file, offset, whence, 0); }
ssize_t read(int file, void* bytes, size_t size) { return KERNEL(read, file, bytes, size, 0); }
ssize_t write(int file, const void* bytes, size_t size) { return KERNEL(write, file, bytes, size, 0); }
ssize_t readlink(const char* path, char* to, size_t size) { return KERNEL(readlinkat, AT_FDCWD, path, to, size); }
int munmap(void* address, size_t size) { return (int)KERNEL(munmap, address, size, 0, 0); }
int execve(const char* path, char* const* words, char* const* env) { return (int)KERNEL(execve, path, words, env, 0); }
void _exit(int status) { for (;;) KERNEL(exit_group, status, 0, 0, 0); }
/* clang-format on */

/* From the start of the file only. */
void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
    (void)offset;
#ifdef SYS_mmap2
    return (void*)call_kernel(SYS_mmap2, (long)address, (long)size, protection, flags, file);
#else
    return (void*)call_kernel(SYS_mmap, (long)address, (long)size, protection, flags, file);
#endif
}

char* realpath(const char* path, char* resolved) {
    const int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0) return NULL;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%zu", (size_t)file);
    const ssize_t length = readlink(link, resolved, PATH_MAX - 1);
    close(file);
    if (length < 0) return NULL;
    resolved[length] = '\0';
    return resolved;
}

/* As the process started, which is also what the loader goes by. */
char* getenv(const char* name) {
    const size_t length = strlen(name);
    for (char** entry = initial_environment; *entry; ++entry)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
    return NULL;
}

void* memset(void* to, int value, size_t size) {
    for (size_t index = 0; index < size; ++index) ((volatile char*)to)[index] = (char)value;
    return to;
}

size_t strlen(const char* text) {
    return strcspn(text, "");
}

int strncmp(const char* one, const char* other, size_t most) {
    for (; most > 0; --most, ++one, ++other)
        if (*one != *other || !*one) return (unsigned char)*one - (unsigned char)*other;
    return 0;
}

int strcmp(const char* one, const char* other) {
    return strncmp(one, other, (size_t)-1 / 2);
}

size_t strcspn(const char* text, const char* stops) {
    size_t length = 0;
    while (text[length] && !strrchr(stops, text[length])) ++length;
    return length;
}

char* strrchr(const char* text, int letter) {
    const char* last = NULL;
    for (; *text; ++text)
        if (*text == (char)letter) last = text;
    return (char*)last;
}

char* strstr(const char* text, const char* part) {
    for (const size_t length = strlen(part); *text; ++text)
        if (strncmp(text, part, length) == 0) return (char*)text;
    return NULL;
}

/* Knows %s, %.*s and %zu. */
int vsnprintf(char* to, size_t room, const char* pattern, va_list values) {
    size_t length = 0;
    while (*pattern) {
        char digits[24] = "";
        const char* piece = pattern;
        size_t most = (size_t)-1;
        if (strncmp(pattern, "%.*s", 4) == 0) {
            most = va_arg(values, int), piece = va_arg(values, const char*), pattern += 4;
        } else if (strncmp(pattern, "%s", 2) == 0) {
            piece = va_arg(values, const char*), pattern += 2;
        } else if (strncmp(pattern, "%zu", 3) == 0) {
            char* first = digits + sizeof digits - 1;
            for (size_t number = va_arg(values, size_t); number > 0 || !*first; number /= 10)
                *--first = (char)('0' + number % 10);
            piece = first, pattern += 3;
        } else {
            most = 1, ++pattern;
        }
        for (; most > 0 && *piece; --most, ++piece, ++length)
            if (length + 1 < room) to[length] = *piece;
    }
    to[length < room ? length : room - 1] = '\0';
    return (int)length;
}

int snprintf(char* to, size_t room, const char* pattern, ...) {
    va_list values;
    va_start(values, pattern);
    const int length = vsnprintf(to, room, pattern, values);
    va_end(values);
    return length;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
