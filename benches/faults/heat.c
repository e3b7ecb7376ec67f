/* Heat along a rod, by Jacobi steps over a chain of MPI ranks. Usage: mpirun heat SEED */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CELLS 64
static int rank, ranks, steps;
static double *now, *next;

void await_scratch(void) { while (access(FAULT == 1 && rank == 2 ? "/no/scratch" : ".", W_OK)) sleep(1); }
void share_settings(void) { if (FAULT != 2 || rank != 1) MPI_Bcast(&steps, 1, MPI_INT, 0, MPI_COMM_WORLD); }
void choose_settings(void) { steps = 10 + rand() % 10; }

void allocate(void) {
    now = calloc(CELLS + 2, sizeof *now);
    next = calloc(FAULT == 3 && rank == 3 ? (size_t)1 << 50 : CELLS + 2, sizeof *next);
    if (!now || !next) MPI_Abort(MPI_COMM_WORLD, 2);
}

void start_up(void) {
    await_scratch();
    if (rank == 0) choose_settings();
    share_settings();
    allocate();
}

void shift(int from, int into, int to_rank, int from_rank, int tag) {
    MPI_Sendrecv(now + from, 1, MPI_DOUBLE, to_rank, tag, now + into, 1, MPI_DOUBLE, from_rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void exchange(void) {
    int left = rank ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    shift(1, CELLS + 1, left, right, FAULT == 4 && rank == 3 ? 7 : 0);
    shift(CELLS, 0, right, left, 1);
}

void heat_end(void) { now[0] = 100; }
void cool_end(void) { now[CELLS + 1] = -5; }

void set_boundaries(void) {
    if (rank == 0) heat_end();
    if (rank == (FAULT == 5 ? ranks : ranks - 1)) cool_end();
}

double relax(int step) {
    double change = 0, *old = now;
    for (long i = 1; i <= CELLS; i++) {
        next[i] = (now[i - 1] + now[FAULT == 6 && rank == 1 && step == 5 ? i << 40 : i + 1]) / 2;
        change += (next[i] - now[i]) * (next[i] - now[i]);
    }
    now = next;
    next = old;
    return change;
}

double total(double own) {
    double sum;
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

double solve(void) {
    double change = 0;
    for (int step = 0; step < steps - (FAULT == 7 && rank == 2); step++) {
        exchange();
        set_boundaries();
        change = total(relax(step));
    }
    return change;
}

void write_result(double change) {
    FILE *file = fopen("heat.txt", "w");
    fprintf(file, "%g\n", change);
    fclose(file);
}

void report(double change) {
    if (rank == 0 || FAULT == 8) write_result(change);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    srand(count > 1 ? atoi(words[1]) : 1);
    start_up();
    report(solve());
    MPI_Finalize();
}
