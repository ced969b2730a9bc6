// A stand-in for Intel PT's driver, to preload into a recorder under scripts/fake-pmu.
//
// The event becomes a software dummy, so the kernel's other records are real. The recorder gets plain
// memory for both rings. A thread copies those records into the one, and into the other the file
// trace.CPU when it appears, and then removes the file. Like the driver, it stops at a full area until
// the event is enabled again; with FAKE_PT_TRUNCATES it reports that as a loss. Its time stamp counter
// ticks twice in each nanosecond of the monotonic clock, from the 1000th.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
enum { PT_TYPE = 11, MOST_DESCRIPTORS = 1 << 14, PAGE = 4096 };
typedef volatile struct perf_event_mmap_page Page;

static struct event {
    int is_pt, cpu, overwrites;
    atomic_int enablings;
    Page *real, *page;
    char *area;
} events[MOST_DESCRIPTORS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct event *pt_event(int fd) {
    return fd >= 0 && fd < MOST_DESCRIPTORS && events[fd].is_pt ? &events[fd] : NULL;
}

long syscall(long number, ...) {
    long words[6];
    va_list list;
    va_start(list, number);
    for (int index = 0; index < 6; index++) words[index] = va_arg(list, long);
    va_end(list);
    if (number != SYS_perf_event_open)
        return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);

    struct perf_event_attr *given = (void *)words[0], attr = {0};
    size_t size = given->size ? given->size : PERF_ATTR_SIZE_VER0;
    memcpy(&attr, given, size < sizeof attr ? size : sizeof attr);
    attr.size = sizeof attr, attr.use_clockid = 1, attr.clockid = CLOCK_MONOTONIC;
    if (given->type == PT_TYPE) attr.type = PERF_TYPE_SOFTWARE, attr.config = PERF_COUNT_SW_DUMMY;
    long fd = REAL(syscall)(number, &attr, words[1], words[2], words[3], words[4]);
    if (fd >= 0 && fd < MOST_DESCRIPTORS)
        events[fd] = (struct event){.is_pt = given->type == PT_TYPE, .cpu = (int)words[2]};
    return fd;
}

// Passes on the kernel's records, and then `size` bytes of `extra`.
static void relay(struct event *event, const void *extra, size_t size) {
    pthread_mutex_lock(&lock);
    Page *real = event->real;
    volatile char *from = (volatile char *)real + PAGE, *to = (volatile char *)event->page + PAGE;
    unsigned long mask = real->data_size - 1, head = event->page->data_head, end = real->data_head;
    for (unsigned long tail = real->data_tail; tail < end; tail++) to[head++ & mask] = from[tail & mask];
    for (size_t index = 0; index < size; index++) to[head++ & mask] = ((char *)extra)[index];
    real->data_tail = end;
    event->page->data_head = head;
    pthread_mutex_unlock(&lock);
}

int ioctl(int fd, unsigned long request, void *argument) {
    struct event *event = pt_event(fd);
    if (event && request == PERF_EVENT_IOC_SET_FILTER) return 0;
    if (event && request == PERF_EVENT_IOC_ENABLE) event->enablings++;
    if (event && event->page) relay(event, NULL, 0);
    return REAL(ioctl)(fd, request, argument);
}

static void wait_for_room(struct event *event, unsigned long head) {
    Page *page = event->page;
    int enablings = event->enablings;
    unsigned long record[8] = {PERF_RECORD_AUX | 64UL << 48, page->aux_tail, page->aux_size};
    record[3] = PERF_AUX_FLAG_TRUNCATED;
    page->aux_head = head;
    if (getenv("FAKE_PT_TRUNCATES")) relay(event, record, sizeof record);
    while (event->enablings == enablings || head - page->aux_tail == page->aux_size) usleep(1000);
}

static void *feed(void *argument) {
    struct event *event = argument;
    unsigned long head = 0, size = event->page->aux_size;
    char name[32];
    snprintf(name, sizeof name, "trace.%d", event->cpu);
    for (;; usleep(5000)) {
        FILE *file = fopen(name, "r");
        relay(event, NULL, 0);
        if (!file) continue;
        for (int byte; (byte = getc(file)) != EOF; event->area[head++ % size] = byte)
            if (!event->overwrites && head - event->page->aux_tail == size) wait_for_room(event, head);
        event->page->aux_head = event->overwrites ? head % size : head;
        fclose(file);
        unlink(name);
    }
    return NULL;
}

static void *map(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd, offset);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    struct event *event = pt_event(fd);
    if (!event) return map(address, size, protection, flags, fd, offset);
    void *plain = map(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (offset == 0) {
        event->real = map(0, size, protection, flags, fd, 0);
        if (event->real == MAP_FAILED) return MAP_FAILED;
        Page *page = event->page = plain;
        page->cap_user_time_zero = 1, page->time_mult = 2, page->time_shift = 2, page->time_zero = 1000;
        return plain;
    }
    if (event->page->aux_offset != (unsigned long)offset || event->page->aux_size != size) abort();
    event->overwrites = !(protection & PROT_WRITE);
    event->area = plain;
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, 0, feed, event);
    pthread_sigmask(SIG_SETMASK, &before, 0);
    return plain;
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

// The threads go on using the rings.
int munmap(void *address, size_t size) { return 0; }

// perf records a trace only if the processor's vendor, which it formats here, is Intel.
int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, va_list list) {
    int length = REAL(__vsnprintf_chk)(text, size, flag, room, format, list);
    if (size > 13 && !strncmp(text, "AuthenticAMD,", 13)) memcpy(text, "GenuineIntel", 12);
    return length;
}
