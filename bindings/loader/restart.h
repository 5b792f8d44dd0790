/* Undoes the two harms that any audit library does under glibc. Each needs a variable that is read only as a process
 * starts, so the process starts again with it. Nobody can notice that, since none of the program's code has run. */
#pragma once

/* Call this for each library that is loaded at start-up.
 *
 * glibc normally sizes each thread's static TLS block once the program's libraries are loaded. With an audit library it
 * does so before, and they must then fit in the small reserve that is meant for dlopen. ThreadSanitizer's and
 * jemalloc's do not, and the program would end with "cannot allocate memory in static TLS block". */
void make_room_for_tls_of(const char* library);

/* Call this once the start-up libraries are loaded. It restores the process's name and GLIBC_TUNABLES. A descendant
 * would otherwise inherit the larger reserve, which comes out of the stack of each of its threads. */
void undo_restart(void);

/* Call this if the process is valgrind's launcher. valgrind has glibc free its own memory at exit, and with an audit
 * library some of that never came from malloc, which valgrind would report as an error of the program's. glibc must
 * then not keep the stacks of threads that have ended, or their storage would be reported as possibly lost. */
void keep_valgrind_from_freeing_libc(void);
