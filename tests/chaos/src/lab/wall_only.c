/* Preloaded ahead of libfaketime, so that it is asked for the wall clock only. It allocates on its first call, and
   mimalloc reads the monotonic clock while it starts: entered twice, it would corrupt its heap. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*_Atomic shifted)(clockid_t, struct timespec *);
  if (clock != CLOCK_REALTIME) return syscall(SYS_clock_gettime, clock, time);
  if (!shifted) shifted = dlsym(RTLD_NEXT, "clock_gettime");
  return shifted(clock, time);
}
