// Ranks that launch kernels and then reduce, five times. Rank 2 has four times the work of the others.
#include "cases.h"

// From Open MPI's ABI, which spares the tests its development package.
extern char ompi_mpi_comm_world[], ompi_mpi_int[], ompi_mpi_op_sum[];
int MPI_Init(int *, char ***), MPI_Comm_rank(void *, int *), MPI_Finalize(void);
int MPI_Allreduce(const void *, void *, int, void *, void *, void *);

int main(int argc, char **argv) {
    int rank, sum = 0;
    REQUIRE(MPI_Init(&argc, &argv) == 0 && MPI_Comm_rank(ompi_mpi_comm_world, &rank) == 0);
    set_up();
    list_t list = new_immediate(IN_ORDER);
    ze_kernel_handle_t kernel = new_kernel("step");
    for (int step = 0; step < 5; step++) {
        TIMES(rank == 2 ? 4 : 1) launch(list, kernel, NULL, NULL);
        wait_for(list);
        REQUIRE(MPI_Allreduce(&rank, &sum, 1, ompi_mpi_int, ompi_mpi_op_sum, ompi_mpi_comm_world) == 0);
    }
    if (rank == 0) printf("%d\n", sum);
    return MPI_Finalize();
}
