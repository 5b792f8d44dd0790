#include "mpi/core/payloads.hpp"

#include "mpi/core/communicator.hpp"
#include "mpi/core/datatype.hpp"
#include "mpi/core/report/profile.hpp"

namespace shunt::mpi {

void note_payload(Payload payload) {
    Profile::running->note_payload(payload);
}

void note_persistent(Payload payload, const MPI_Request* request) {
    Profile::running->note_persistent(payload, request);
}

void note_starts(int count, const MPI_Request* requests) {
    for (int index = 0; requests && index < count; ++index) Profile::running->note_start(requests[index]);
}

namespace payload {
namespace {

Payload elements(Traffic traffic, MPI_Count count, MPI_Datatype type, int times = 1) {
    const Datatype* const found = Datatype::find(type);
    if (count < 0 || times < 0 || (!found && count != 0)) return {};
    const std::uint64_t size = found ? found->size() : 0;
    return {size * static_cast<std::uint64_t>(count) * static_cast<std::uint64_t>(times), static_cast<int>(traffic)};
}

template <class TypeOf>
Payload sum_of(int blocks, Integers counts, TypeOf type_of) {
    if (blocks < 0 || (blocks > 0 && counts.null())) return {};
    Payload sum{0, static_cast<int>(Traffic::collective)};
    for (int each = 0; each < blocks; ++each) sum.bytes += block(counts[each], type_of(each)).bytes;
    return sum;
}

} // namespace

Payload sent(int peer, MPI_Count count, MPI_Datatype type, int partitions) {
    return peer == MPI_PROC_NULL ? Payload{} : elements(Traffic::send, count, type, partitions);
}

Payload remote_access(int target, MPI_Count count, MPI_Datatype type) {
    return target == MPI_PROC_NULL ? Payload{} : elements(Traffic::one_sided, count, type);
}

Payload file_access(MPI_Count count, MPI_Datatype type) {
    return elements(Traffic::file, count, type);
}

// On an intercommunicator, the root's side has no block of its own, and passes a negative root.
Payload block(MPI_Count count, MPI_Datatype type, int root) {
    return root < 0 ? Payload{} : elements(Traffic::collective, count, type);
}

Payload block(Integers counts, MPI_Datatype type, MPI_Comm comm) {
    const Communicator* const found = Communicator::find(comm);
    return found && !counts.null() ? block(counts[found->rank()], type) : Payload{};
}

Payload blocks(MPI_Count count, MPI_Datatype type, int receivers) {
    return elements(Traffic::collective, count, type, receivers);
}

Payload blocks(Integers counts, MPI_Datatype type, int receivers) {
    return sum_of(receivers, counts, [type](int) { return type; });
}

Payload blocks(Integers counts, const MPI_Datatype* types, int receivers) {
    return sum_of(receivers, counts, [types](int each) { return types ? types[each] : MPI_DATATYPE_NULL; });
}

int peers(MPI_Comm comm) {
    const Communicator* const found = Communicator::find(comm);
    return found ? found->peers().size() : -1;
}

int outdegree(MPI_Comm comm) {
    const Communicator* const found = Communicator::find(comm);
    return found && found->topology ? static_cast<int>(found->topology->destinations.size()) : -1;
}

bool is_root(int root, MPI_Comm comm) {
    const Communicator* const found = Communicator::find(comm);
    return found && !found->is_inter() && found->rank() == root;
}

} // namespace payload
} // namespace shunt::mpi
