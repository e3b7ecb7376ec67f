/* Each rank trades much with the one that is half the ranks away, and says on which node it runs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static char bytes[1 << 20];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int other = (rank + size / 2) % size;
    MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_CHAR, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("%d %s\n", rank, getenv("DANDORI_PLACE"));
    return MPI_Finalize();
}
