// An MPI program in which one rank computes three times as long as the others, who wait for it.
// The arguments are that rank, and the others' CPU time in milliseconds. With a third, that rank
// crashes after its work.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static long thread_microseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

__attribute__((noipa)) void relax(long milliseconds) {
    long end = thread_microseconds() + 1000 * milliseconds;
    while (thread_microseconds() < end)
        for (long step = 0; step < 300000; step++) sink += step;
}

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    relax(atol(argv[2]) * (rank == atoi(argv[1]) ? 3 : 1));
    if (argc > 3 && rank == atoi(argv[1])) raise(SIGSEGV);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks sum to %d\n", size, sum);
    return MPI_Finalize();
}
