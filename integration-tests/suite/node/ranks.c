/* Each rank says where it is, waits for a file if it is given one, and then all add up their numbers. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, sum;
    char host[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gethostname(host, sizeof host);
    printf("rank %d on %s\n", rank, host);
    fflush(stdout);
    while (argc > 1 && access(argv[1], F_OK) != 0)
        usleep(50000);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("sum %d\n", sum);
    return MPI_Finalize();
}
