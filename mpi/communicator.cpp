#include "mpi/communicator.hpp"

#include <algorithm>
#include <climits>

#include "framework/text.hpp"
#include "mpi/buffered.hpp"
#include "mpi/completion.hpp"
#include "mpi/environment.hpp"
#include "mpi/error_codes.hpp"
#include "mpi/process.hpp"

namespace shunt::mpi {

namespace {

// The address of a predefined attribute's value, or null for any other key.
const int* predefined_attribute(int keyval) {
    static const int largest_tag = INT_MAX, no_rank = MPI_PROC_NULL, any_rank = MPI_ANY_SOURCE, no = 0;
    switch (keyval) {
    case MPI_TAG_UB: return &largest_tag;
    case MPI_HOST: return &no_rank;
    case MPI_IO: return &any_rank;
    case MPI_WTIME_IS_GLOBAL: return &no;
    case MPI_APPNUM: return &process.job->identity().application;
    case MPI_UNIVERSE_SIZE: return &process.job->identity().universe_size;
    case MPI_LASTUSEDCODE: return last_used_error_code();
    default: return nullptr;
    }
}

Communicator& freeable(MPI_Comm handle) {
    Communicator& comm = Communicator::from(handle);
    if (comm.predefined()) fail(MPI_ERR_COMM, "%s cannot be freed", comm.description().c_str());
    return comm;
}

} // namespace

// 24 bits of rank leave 35 for the count of blocks.
std::uint64_t new_context() {
    static std::uint64_t latest = self_context;
    latest += contexts_per_block;
    return static_cast<std::uint64_t>(process.job->identity().rank) << 40 | latest;
}

Communicator::Communicator(std::uint64_t first_context, Group& own_group, Group* remote_group)
    : rank_(own_group.rank()), group_(own_group), peers_(remote_group ? remote_group : &own_group) {
    set_context(first_context);
    team.rank = rank_;
    team.size = own_group.size();
    team.ranks = own_group.map();
    if (remote_group) {
        team.remote_size = remote_group->size();
        team.remote_ranks = remote_group->map();
    }
}

Communicator::~Communicator() = default;

void Communicator::set_context(std::uint64_t first_context) {
    context_ = first_context;
    team.context = context(Channel::collective);
}

Communicator& Communicator::require_intra() {
    if (is_inter()) fail(MPI_ERR_COMM, "%s is an intercommunicator", description().c_str());
    return *this;
}

Communicator& Communicator::require_inter() {
    if (!is_inter()) fail(MPI_ERR_COMM, "%s is not an intercommunicator", description().c_str());
    return *this;
}

Communicator& Communicator::local_side() {
    if (!is_inter()) return *this;
    if (!local_side_) local_side_ = make<Communicator>(context_ + (is_first_side() ? 1 : 2) * channels, *group_);
    return *local_side_;
}

void Communicator::run(const coll::Call& call) {
    check(coll::run(team, call));
}

void Communicator::take_hints(const Info& given) {
    if (given.entries().empty()) return;
    hints_ = hints_in_use();
    hints_->update_known(given);
    hints_->set("mpi_memory_alloc_kinds", memory_kinds);
}

// Matching is no slower without the assertions, so they are only remembered.
Ref<Info> Communicator::hints_in_use() const {
    if (hints_) return hints_->copy();
    return make<Info>(std::vector<Info::Entry>{{"mpi_assert_no_any_tag", "false"},
                                               {"mpi_assert_no_any_source", "false"},
                                               {"mpi_assert_exact_length", "false"},
                                               {"mpi_assert_allow_overtaking", "false"},
                                               {"mpi_assert_strict_persistent_collective_ordering", "false"},
                                               {"mpi_memory_alloc_kinds", memory_kinds}});
}

std::string Communicator::description() const {
    return name.text().empty() ? format("communicator %#x", number()) : name.text();
}

void check(const coll::Outcome& outcome) {
    if (outcome.status == Status::ok) return;
    if (outcome.status == Status::truncated)
        fail(MPI_ERR_TRUNCATE, "rank %d of the job sent %llu bytes, but this rank has room for %llu", outcome.peer,
             static_cast<unsigned long long>(outcome.sent), static_cast<unsigned long long>(outcome.expected));
    if (outcome.status == Status::failed)
        fail(MPI_ERR_OTHER, "the collective failed on another rank, as rank %d of the job reports", outcome.peer);
    fail_with_status(outcome.status, outcome.peer);
}

void comm_compare(const Communicator& first, const Communicator& second, int& result) {
    if (&first == &second)
        result = MPI_IDENT;
    else if (first.is_inter() != second.is_inter())
        result = MPI_UNEQUAL;
    else // the results are in order, from most alike to least
        result = std::max({MPI_CONGRUENT, compare_groups(first.group(), second.group()),
                           compare_groups(first.peers(), second.peers())});
}

void comm_get_attr(const Communicator& comm, int keyval, void* place, int& found) {
    const int* value = predefined_attribute(keyval);
    if (!value) return comm.attributes.get(comm.handle(), keyval, place, found);
    return_pointer(place, const_cast<int*>(value), "attribute_val");
    found = true;
}

void comm_free(MPI_Comm& handle) {
    const Ref<Communicator> comm = freeable(handle);
    comm->attributes.clear(handle);
    comm->drop_handle();
    handle = MPI_COMM_NULL;
}

void comm_disconnect(MPI_Comm& handle) {
    Communicator& comm = freeable(handle);
    flush_buffer(comm.attached_buffer);
    wait_for_abandoned_requests(comm);
    comm.run(coll::Barrier{});
    comm_free(handle);
}

} // namespace shunt::mpi
