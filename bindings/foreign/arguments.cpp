#include "bindings/foreign/arguments.hpp"

namespace shunt::foreign {
namespace {

const auto& call = shunt_mpi_functions;

struct Degrees {
    int in = 0, out = 0;
};

// None if the communicator has no topology, which the call that needs one then reports.
Degrees degrees_of(MPI_Comm comm) {
    const mpi::HiddenCalls hidden;
    int topology = MPI_UNDEFINED, count = 0;
    call.Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        call.Cartdim_get(comm, &count);
        return {2 * count, 2 * count};
    }
    if (topology == MPI_GRAPH) {
        int rank = 0;
        call.Comm_rank(comm, &rank);
        call.Graph_neighbors_count(comm, rank, &count);
        return {count, count};
    }
    Degrees degrees;
    int weighted = 0;
    if (topology == MPI_DIST_GRAPH) call.Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &weighted);
    return degrees;
}

} // namespace

int peers_of(MPI_Comm comm) {
    const mpi::HiddenCalls hidden;
    int is_inter = 0, size = 0;
    if (call.Comm_test_inter(comm, &is_inter) == MPI_SUCCESS)
        (is_inter ? call.Comm_remote_size : call.Comm_size)(comm, &size);
    return size;
}

int indegree_of(MPI_Comm comm) {
    return degrees_of(comm).in;
}

int outdegree_of(MPI_Comm comm) {
    return degrees_of(comm).out;
}

bool is_root(int root, MPI_Comm comm) {
    const mpi::HiddenCalls hidden;
    int rank = 0;
    return call.Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

} // namespace shunt::foreign
