#include "bindings/fortran/support/support.hpp"

#include "bindings/c/support.hpp"
#include "bindings/fortran/support/section_type.hpp"
#include "mpi/core/call.hpp"
#include "mpi/core/datatype_details.hpp"
#include "mpi/core/report/profile.hpp"
#include "mpi/rma/window.hpp"

namespace shunt::fortran {
namespace {

using namespace mpi;

template <class Work>
int as_call(Caller caller, Work work) {
    const Call call(caller.name);
    try {
        work();
        return MPI_SUCCESS;
    } catch (...) {
        if (caller.kind == Kind::datatype) return raise_caught(caller.name, MPI_COMM_SELF);
        return raise_caught(caller.name, caller.handle, caller.kind);
    }
}

int measure(MPI_Comm handle, Measure what) {
    const Engine::Guard guard;
    const Communicator* comm = Communicator::find(handle);
    if (!comm) return 0;
    if (what == Measure::peers) return comm->peers().size();
    if (!comm->topology) return 0;
    const Topology& topology = *comm->topology;
    if (what == Measure::ndims) return static_cast<int>(topology.dimensions.size());
    return static_cast<int>((what == Measure::indegree ? topology.sources : topology.destinations).size());
}

bool has_rank(MPI_Comm handle, int rank) {
    const Engine::Guard guard;
    const Communicator* comm = Communicator::find(handle);
    return comm && comm->rank() == rank;
}

int keyval_in_form(Caller caller, Kind kind, AttributeForm form, Keyval::Copy on_copy, Keyval::Delete on_erase,
                   int* keyval) {
    return as_call(caller,
                   [&] { *keyval = make<Keyval>(kind, std::move(on_copy), std::move(on_erase), form)->give_handle(); });
}

// Runs `work(attributes, owner)` on the caller's object.
template <class Work>
int with_attributes(Caller caller, Work work) {
    return as_call(caller, [&] {
        if (caller.kind == Kind::communicator) {
            const Ref<Communicator> comm = Communicator::from(handle_numbered<MPI_Comm>(caller.handle));
            work(comm->attributes, comm->handle());
        } else if (caller.kind == Kind::window) {
            const Ref<Window> window = Window::from(handle_numbered<MPI_Win>(caller.handle));
            work(window->attributes, window->handle());
        } else {
            const Ref<Datatype> type = Datatype::from(handle_numbered<MPI_Datatype>(caller.handle));
            work(type->details().attributes, type->handle());
        }
    });
}

int set_attribute(Caller caller, int keyval, AttributeForm form, MPI_Aint value) {
    return with_attributes(caller, [&](Attributes& attributes, AttributeOwner owner) {
        attributes.set(owner, keyval, {handle_numbered<void*>(value), form});
    });
}

int get_attribute(Caller caller, int keyval, MPI_Aint* value, int* found) {
    return with_attributes(caller, [&](const Attributes& attributes, AttributeOwner owner) {
        attributes.get(owner, keyval, value, *found, AttributeForm::address_integer);
    });
}

int describe_section(Caller caller, const Section& section, int partitions, MPI_Count* count, MPI_Datatype* datatype) {
    const HiddenCalls hidden;
    return as_call(caller, [&] {
        const Datatype& type = Datatype::from(*datatype);
        type.check_count(*count);
        if (*count == 0 || type.size() == 0 || partitions <= 0) return;
        const SectionType described = section_type(section, *count, type, partitions);
        *datatype = described.type->give_handle();
        *count = described.count;
    });
}

int refuse_section(Caller caller, const char* argument) {
    return as_call(caller,
                   [&] { fail(MPI_ERR_BUFFER, "%s is an array section with gaps, and must be contiguous", argument); });
}

// A collective operation on copies of array sections. It may be completed from any language.
class StagedRequest final : public Request {
public:
    StagedRequest(Request& inner, std::function<void()> before, std::function<void()> after)
        : Request(inner.source(), inner.persistent() ? Lifetime::persistent : Lifetime::once),
          before_(std::move(before)),
          after_(std::move(after)),
          inner_(inner) {}

    bool done() override { return inner_->done(); }
    bool lost() const override { return inner_->lost(); }
    void cancel() override { inner_->cancel(); }
    void dispose() override { inner_->dispose(); }

    void start() override {
        before_();
        inner_->start();
        delivered_ = false;
    }

    void outcome(MPI_Status* status) override {
        if (!std::exchange(delivered_, true)) after_();
        inner_->outcome(status);
    }

private:
    std::function<void()> before_, after_; // they own the copies, which must outlive the operation
    Ref<Request> inner_;
    bool delivered_ = false;
};

int stage_request(Caller caller, MPI_Request* request, std::function<void()> before, std::function<void()> after) {
    const HiddenCalls hidden;
    return as_call(caller, [&] {
        Request& inner = Request::from(*request);
        *request = make<StagedRequest>(inner, std::move(before), std::move(after))->give_handle();
        if (Profile::running) Profile::running->note_replacement(inner.handle(), *request);
        inner.drop_handle();
    });
}

} // namespace
} // namespace shunt::fortran

using namespace shunt::fortran;
constinit const shunt::fortran::Support shunt_mpi_fortran_support = {
    measure, has_rank, keyval_in_form, set_attribute, get_attribute, describe_section, refuse_section, stage_request};

// The common blocks of Fortran's sentinels: see standard_abi.hpp. Only their addresses matter. They have values so that
// the linker takes them for definitions, and makes no other copy in each library that a user builds.
extern "C" {
alignas(64) SHUNT_EXPORT int shunt_mpi_buffers_[3] = {1};
alignas(64) SHUNT_EXPORT int shunt_mpi_arrays_[3] = {1};
alignas(64) SHUNT_EXPORT char shunt_mpi_arguments_[2] = {' ', ' '};
alignas(64) SHUNT_EXPORT MPI_Fint shunt_mpi_statuses_[2 * MPI_F_STATUS_SIZE] = {1};
}
