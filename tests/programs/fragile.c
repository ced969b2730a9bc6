// Programs that notice any interruption. Each prints what it saw, which is the same in every
// undisturbed run.
// usage: fragile epoll|write|writev|recv|zero|signals|ignored ROUNDS
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };
static unsigned char data[SIZE], copy[SIZE];
static volatile long handled;

// Two processes wake each other, so each is always about to block.
static long ping_pong(long rounds) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) exit(2);
    int is_child = fork() == 0, own = ends[is_child], poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, own, &event);
    long faults = 0;
    char byte = 0;
    if (is_child) faults += write(own, &byte, 1) != 1;
    for (long round = 0; round < rounds; round++) {
        while (epoll_wait(poller, &event, 1, 100000) != 1) faults++;
        faults += read(own, &byte, 1) != 1;
        if (!is_child || round + 1 < rounds) faults += write(own, &byte, 1) != 1;
    }
    if (is_child) exit(faults > 0);
    return faults;
}

// One call moves a megabyte, and the child checks every byte.
static long transfer(const char *mode, long rounds) {
    int ends[2], is_socket = !strcmp(mode, "recv");
    if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) exit(2);
    for (int index = 0; index < SIZE; index++) data[index] = index % 251;
    long faults = 0;
    if (fork() == 0) {
        close(ends[1]);
        for (long round = 0; round < rounds; round++) {
            long have = is_socket ? recv(ends[0], copy, SIZE, MSG_WAITALL) : 0, count = 1;
            while (!is_socket && have < SIZE && count > 0) have += count = read(ends[0], copy + have, SIZE - have);
            faults += have != SIZE || memcmp(data, copy, SIZE);
        }
        exit(faults > 0);
    }
    close(ends[0]);
    struct iovec pieces[] = {{data, 300001}, {data, 0}, {data + 300001, SIZE - 300001}};
    for (long round = 0; round < rounds; round++)
        faults += (strcmp(mode, "writev") ? write(ends[1], data, SIZE) : writev(ends[1], pieces, 3)) != SIZE;
    close(ends[1]);
    return faults;
}

static long read_zeros(long rounds) {
    FILE *zero = fopen("/dev/zero", "r");
    long faults = 0;
    for (long round = 0; round < rounds; round++) faults += read(fileno(zero), copy, SIZE) != SIZE;
    return faults;
}

static void handle(int signal) { handled += signal == SIGRTMIN; }

// Real-time signals queue, so each one that is lost or doubled shows.
static long take_signals(long rounds) {
    signal(SIGRTMIN, handle);
    pid_t parent = getpid();
    if (fork() == 0) {
        for (long round = 0; round < rounds; round++)
            while (sigqueue(parent, SIGRTMIN, (union sigval){0})) usleep(100);
        exit(0);
    }
    siginfo_t info = {0};
    while (!info.si_pid) waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
    return labs(handled - rounds);
}

// The kernel drops an ignored signal only for a thread that is not traced.
static long write_under_ignored_signals(long rounds) {
    pid_t parent = getpid(), sender = fork();
    while (sender == 0 && kill(parent, SIGWINCH) == 0) usleep(200);
    if (sender == 0) exit(0);
    long faults = transfer("write", rounds);
    kill(sender, SIGKILL);
    waitpid(sender, NULL, 0);
    return faults;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const char *mode = argv[1];
    long rounds = atol(argv[2]);
    long faults = !strcmp(mode, "epoll")     ? ping_pong(rounds)
                  : !strcmp(mode, "zero")    ? read_zeros(rounds)
                  : !strcmp(mode, "signals") ? take_signals(rounds)
                  : !strcmp(mode, "ignored") ? write_under_ignored_signals(rounds)
                                             : transfer(mode, rounds);
    int status = 0;
    wait(&status);
    printf("%ld faults, and the child's status is %d\n", faults, status);
}
