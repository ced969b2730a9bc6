// Preloaded into tison, it refuses what Linux 4.18 and 5.4 do not know, as they do. It also stands
// in for a PMU with branch records: a hardware event opens, and never fires.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

// The first bits that Linux 4.18 lacks. Of these, 5.4 has only ksymbol, bpf_event and aux_output.
enum { FLAGS = 29, SAMPLE_TYPES = 20, READ_FORMATS = 4, BRANCH_TYPES = 17 };

static int is_unknown(const struct perf_event_attr *attr) {
    __u64 flags;
    memcpy(&flags, (const char *)&attr->read_format + sizeof attr->read_format, sizeof flags);
    return flags >> FLAGS || attr->sample_type >> SAMPLE_TYPES || attr->read_format >> READ_FORMATS ||
           attr->branch_sample_type >> BRANCH_TYPES || (attr->inherit && attr->sample_type & PERF_SAMPLE_READ);
}

long syscall(long number, ...) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;
    va_start(list, number);
    for (int index = 0; index < 6; index++) words[index] = va_arg(list, long);
    va_end(list);
    struct perf_event_attr attr = {0};
    if (number == SYS_close_range) return errno = ENOSYS, -1;
    if (number == SYS_perf_event_open) {
        const struct perf_event_attr *given = (void *)words[0];
        if (given->size > PERF_ATTR_SIZE_VER5) return errno = E2BIG, -1;
        memcpy(&attr, given, given->size);
        if (is_unknown(&attr)) return errno = EINVAL, -1;
        if (attr.type == PERF_TYPE_HARDWARE) {
            attr.type = PERF_TYPE_SOFTWARE;
            attr.config = PERF_COUNT_SW_DUMMY;
            attr.sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
            attr.precise_ip = 0;
        }
        words[0] = (long)&attr;
    }
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
