// Counts the signals that it gets, as a program that writes checkpoints would handle them. It makes
// the file `ready`, and `got-N` for each signal N. It works until there is a file `finish`, then
// writes "N:COUNT " for each signal to `counts`, and exits with 7.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t counts[NSIG];
static volatile unsigned long sink;

static void count(int signal) { counts[signal]++; }

__attribute__((noipa)) void work(void) {
    for (long step = 0; step < 2000000; step++) sink += step;
}

static void touch(const char *name) { fclose(fopen(name, "w")); }

int main(void) {
    int handled[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGXCPU, SIGPWR, SIGRTMIN + 2};
    for (unsigned index = 0; index < sizeof handled / sizeof *handled; index++) {
        struct sigaction action;
        sigaction(handled[index], NULL, &action);
        if (action.sa_handler != SIG_IGN) signal(handled[index], count);
    }
    for (int round = 0; round < 20; round++) work();
    touch("ready");
    // The folder is gone if the test has failed.
    while (access("finish", F_OK) != 0 && access("ready", F_OK) == 0) {
        work();
        usleep(5000);
        for (int signal = 1; signal < NSIG; signal++) {
            char name[16];
            sprintf(name, "got-%d", signal);
            if (counts[signal]) touch(name);
        }
    }
    FILE *file = fopen("counts", "w");
    for (int signal = 1; signal < NSIG; signal++)
        if (counts[signal]) fprintf(file, "%d:%d ", signal, counts[signal]);
    fclose(file);
    return 7;
}
