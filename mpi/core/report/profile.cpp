#include "mpi/core/report/profile.hpp"

#include <algorithm>
#include <utility>

#include "framework/util/assert.hpp"
#include "runtime/progress/engine.hpp"

namespace shunt::mpi {

constinit Profile* Profile::running = nullptr;

Profile::Profile() {
    SHUNT_ASSERT(!running);
    running = this;
    engine.lock().close_shortcut();
}

Profile::~Profile() {
    running = nullptr;
}

bool Profile::enter(const char* name, Nanos since) {
    if (is_hiding()) return false;
    Function& function = functions_[name];
    if (function.name.empty()) function.name = name;
    if (open_calls_.empty()) counted_until_ = std::max(counted_until_, since);
    open_calls_.push_back({pthread_self(), &function, since});
    return true;
}

void Profile::leave() {
    OpenCall* const innermost = innermost_call();
    if (!innermost) return; // it is hidden, or began before the profile
    const OpenCall call = *innermost;
    open_calls_.erase(open_calls_.begin() + (innermost - open_calls_.data()));

    const Nanos now = monotonic_now();
    inside_ += now - std::exchange(counted_until_, now);
    ++call.function->calls;
    call.function->time += now - call.since - call.in_callbacks;
    if (OpenCall* const outer = innermost_call()) outer->in_callbacks += now - call.since;
    if (call.persistent)
        persistent_[*call.persistent] = call.payload;
    else
        count(*call.function, call.payload);
}

void Profile::note_payload(Payload payload) {
    innermost_call()->payload = payload;
}

void Profile::note_persistent(Payload payload, const MPI_Request* request) {
    note_payload(payload);
    innermost_call()->persistent = request;
}

void Profile::note_start(MPI_Request request) {
    if (const auto known = persistent_.find(request); known != persistent_.end())
        count(*innermost_call()->function, known->second);
}

void Profile::note_failure() {
    if (innermost_call()) note_persistent({}, nullptr);
}

void Profile::note_replacement(MPI_Request request, MPI_Request replacement) {
    if (const auto known = persistent_.extract(request)) persistent_[replacement] = known.mapped();
}

void Profile::begin_hiding() {
    hiding_.push_back(pthread_self());
}

void Profile::end_hiding() {
    if (const auto own = std::ranges::find(hiding_, pthread_self()); own != hiding_.end()) hiding_.erase(own);
}

Summary Profile::summary(int rank) const {
    const Nanos now = monotonic_now();
    const Nanos inside = inside_ + (open_calls_.empty() ? 0 : now - counted_until_);
    Summary summary{Spread::of(rank, to_seconds(now - began_)), Spread::of(rank, to_seconds(inside)),
                    Spread::of(rank, to_seconds(now - began_ - inside)), sizes_};
    for (const auto& [address, own] : functions_) {
        if (own.calls == 0) continue;
        // A large-count twin is the same call to its user.
        Summary::Function& function =
            summary.functions[own.name.substr(0, own.name.size() - (own.name.ends_with("_c") ? 2 : 0))];
        function.calls += own.calls;
        function.bytes += own.bytes;
        function.time = Spread::of(rank, function.time.sum + to_seconds(own.time));
    }
    return summary;
}

Profile::OpenCall* Profile::innermost_call() {
    if (is_hiding()) return nullptr;
    const auto found = std::find_if(open_calls_.rbegin(), open_calls_.rend(),
                                    [self = pthread_self()](const OpenCall& call) { return call.thread == self; });
    return found == open_calls_.rend() ? nullptr : &*found;
}

bool Profile::is_hiding() const {
    return !hiding_.empty() && std::ranges::count(hiding_, pthread_self()) != 0;
}

void Profile::count(Function& function, Payload payload) {
    if (!payload.exists()) return;
    function.bytes += payload.bytes;
    ++sizes_[size_class_of(payload.bytes)][payload.traffic];
}

} // namespace shunt::mpi
