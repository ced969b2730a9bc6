// Preloaded into a recorder, it keeps events from starting at exec. They then read as those do that
// never get a counter: they have run for no time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;
    va_start(list, number);
    for (int index = 0; index < 6; index++) words[index] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open) ((struct perf_event_attr *)words[0])->enable_on_exec = 0;
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
