// Waits in many ways. Usage: waiting each | idle | hung
// `each` prints the seconds that it spent in each function, and fails if a wait was interrupted.
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
enum { WAIT_MS = 300 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_locked;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void start(void *(*function)(void *), long argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, 0, function, (void *)argument));
}

static void *write_late(void *descriptor) {
    usleep(WAIT_MS * 1000);
    CHECK(write((long)descriptor, "x", 1) == 1);
    return 0;
}

APART void *hold(void *forever) {
    pthread_mutex_lock(&mutex);
    is_locked = 1;
    do usleep(WAIT_MS * 1000); while (forever);
    pthread_mutex_unlock(&mutex);
    return 0;
}

APART void on_timer(void) { CHECK(!usleep(WAIT_MS * 1000)); }

APART void on_pipe(void) {
    int ends[2];
    CHECK(!pipe(ends));
    start(write_late, ends[1]);
    CHECK(read(ends[0], &(char){0}, 1) == 1);
}

APART void on_network(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(server, (void *)&address, size) && !listen(server, 1));
    CHECK(!getsockname(server, (void *)&address, &size) && !connect(client, (void *)&address, size));
    start(write_late, accept(server, 0, 0));
    CHECK(read(client, &(char){0}, 1) == 1);
}

APART void on_lock(long forever) {
    start(hold, forever);
    while (!is_locked) {}
    CHECK(!pthread_mutex_lock(&mutex));
}

APART void on_child(void) {
    if (!fork()) _exit(usleep(WAIT_MS * 1000));
    CHECK(wait(0) > 0);
}

APART void in_poll(void) { CHECK(!epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, WAIT_MS)); }

APART void *idle(void *unused) {
    pause();
    return unused;
}

APART void work(void) {
    while (now(CLOCK_THREAD_CPUTIME_ID) < 0.5)
        for (volatile int i = 0; i < 100000; i++) {}
}

#define TIME(function, ...) \
    do { \
        double began = now(CLOCK_MONOTONIC); \
        function(__VA_ARGS__); \
        printf(#function " %f\n", now(CLOCK_MONOTONIC) - began); \
    } while (0)

int main(int count, char **words) {
    CHECK(count == 2);
    if (!strcmp(words[1], "hung")) on_lock(1);
    if (!strcmp(words[1], "idle")) {
        for (int i = 0; i < 20; i++) start(idle, 0);
        work();
        return 0;
    }
    TIME(on_timer);
    TIME(on_pipe);
    TIME(on_network);
    TIME(on_lock, 0);
    TIME(on_child);
    TIME(in_poll);
}
