#include "mca/btl/ofi/remote_reads.hpp"

#include <rdma/fi_rma.h>

#include <array>

namespace shunt::btl::ofi {
namespace {

// A transfer is a range of a few milliseconds, so one that takes this long belongs to a peer that is stopped or cut
// off.
constexpr Nanos time_to_drain = 600 * millisecond;
constexpr Nanos pause_after_failing_to_open = 10 * second;

} // namespace

RemoteReads::RemoteReads(Domain& domain, const Settings& settings, const Device& device)
    : domain_(domain), settings_(settings), device_(device.name) {
    if (!device.has_remote_reads()) next_attempt_to_open_ = never;
}

RemoteReads::~RemoteReads() {
    SHUNT_ASSERT(transfers_.in_use() == 0);
}

void RemoteReads::do_without(const Error& error) {
    if (std::exchange(has_warned_, true)) return;
    settings_.log(0, format("%s: long messages are copied, which is slower: %s. Check 'ulimit -l' and 'ulimit -n', and "
                            "whether the device has a second endpoint for each rank",
                            device_.c_str(), error.what()));
}

bool RemoteReads::open_generation() {
    if (monotonic_now() < next_attempt_to_open_) return false;
    try {
        current_ = &generations_.emplace_back(domain_, ++generations_opened_);
        return true;
    } catch (const Error& error) {
        next_attempt_to_open_ = monotonic_now() + pause_after_failing_to_open;
        do_without(error);
        return false;
    }
}

// The providers that pin memory keep their own cache of registrations, and follow munmap themselves.
RemoteReads::Transfer* RemoteReads::start(User& user, const void* data, std::size_t length, std::uint64_t access) {
    if (length > domain_.info().ep_attr->max_msg_size || (!current_ && !open_generation())) return nullptr;
    Owned<fid_mr> region;
    try {
        if (access == FI_REMOTE_READ || domain_.has_mode(FI_MR_LOCAL))
            region = current_->endpoint.register_memory(data, length, access);
    } catch (const Error& error) {
        do_without(error);
        return nullptr;
    }
    Transfer& transfer = *transfers_.create();
    transfer.user = &user;
    transfer.generation = current_;
    transfer.region = region.release();
    user.transfers_.push_back(transfer);
    current_->transfers.push_back(transfer);
    ++user.attached_;
    ++attached_;
    return &transfer;
}

void RemoteReads::detach(Transfer& transfer) {
    if (!transfer.generation) return;
    const Owned<fid_mr> region(std::exchange(transfer.region, nullptr));
    std::exchange(transfer.generation, nullptr)->transfers.remove(transfer);
    --transfer.user->attached_;
    --attached_;
}

void RemoteReads::end(Transfer& transfer) {
    detach(transfer);
    transfer.user->transfers_.remove(transfer);
    transfers_.destroy(&transfer);
}

RemoteReads::Transfer* RemoteReads::expose(User& user, const void* data, std::size_t length, shunt_btl_key& key) {
    if (length == 0 || length < settings_.min_rdma_size) return nullptr;
    Transfer* exposure = start(user, data, length, FI_REMOTE_READ);
    if (!exposure) return nullptr;
    key = {};
    key.words[key_address] = domain_.has_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(data) : 0;
    key.words[key_region] = fi_mr_key(exposure->region);
    key.words[key_generation] = current_->number;
    return exposure;
}

shunt_btl_result RemoteReads::read(User& user, const std::string& peer_name, void* destination, std::size_t length,
                                   const shunt_btl_key& key, std::uint64_t offset, void* token) {
    Transfer* read = start(user, destination, length, FI_READ);
    if (!read) return SHUNT_BTL_DECLINED;
    read->is_read = true;
    read->token = token;
    fi_addr_t& peer = current_->peers.try_emplace(peer_name, FI_ADDR_NOTAVAIL).first->second;
    if (peer == FI_ADDR_NOTAVAIL) peer = current_->endpoint.insert(peer_name);
    void* descriptor = read->region ? fi_mr_desc(read->region) : nullptr;
    const long result = peer == FI_ADDR_NOTAVAIL
                            ? -FI_EADDRNOTAVAIL
                            : fi_read(current_->endpoint.get(), destination, length, descriptor, peer,
                                      key.words[key_address] + offset, key.words[key_region], &read->context);
    if (result == 0) return SHUNT_BTL_PENDING;
    end(*read);
    return result == -FI_EAGAIN ? SHUNT_BTL_AGAIN : SHUNT_BTL_DECLINED;
}

int RemoteReads::progress() {
    int events = 0;
    for (Generation& generation : generations_) events += read_completions(generation);
    if (generations_.size() > (current_ ? 1 : 0)) close_retired(0);
    return events;
}

int RemoteReads::read_completions(Generation& generation) {
    std::array<fi_cq_msg_entry, 16> entries;
    const long count = generation.endpoint.read_completions(entries);
    if (count >= 0) {
        for (const fi_cq_msg_entry& entry : std::span(entries.data(), count)) {
            Transfer& read = *static_cast<Transfer*>(entry.op_context);
            User& user = *read.user;
            void* token = read.token;
            end(read);
            user.on_read_done(token);
        }
        return static_cast<int>(count);
    }
    // Whatever broke may stay broken in this endpoint, such as a hidden connection.
    retire(generation);
    const std::optional<RdmEndpoint::Failure> failure = generation.endpoint.take_failure(count);
    if (!failure) {
        generation.deadline = 0;
    } else if (auto* read = static_cast<Transfer*>(failure->context)) {
        read->user->on_read_failure("remote read: " + failure->text);
        end(*read);
    }
    return 1;
}

void RemoteReads::retire(Generation& generation) {
    if (&generation != current_) return;
    generation.deadline = monotonic_now() + time_to_drain;
    current_ = nullptr;
}

void RemoteReads::begin_release(User& user) {
    for (const Transfer& transfer : user.transfers_) {
        if (transfer.generation) retire(*transfer.generation);
    }
    close_retired(0);
}

void RemoteReads::release(User& user) {
    for (const Transfer& transfer : user.transfers_) {
        if (!transfer.generation) continue;
        retire(*transfer.generation);
        transfer.generation->deadline = 0;
    }
    close_retired(0);
    for (Transfer& exposure : user.transfers_) end(exposure);
}

// Those whose deadline has come, and those that only closing connections still use.
void RemoteReads::close_retired(Nanos now) {
    generations_.remove_if([&](Generation& generation) {
        if (&generation == current_) return false;
        for (const Transfer& transfer : generation.transfers) {
            if (now < generation.deadline && !transfer.user->is_closing()) return false;
        }
        close(generation);
        return true;
    });
}

// The host still has the handle of an exposure, and may yet withdraw it.
void RemoteReads::close(Generation& generation) {
    for (const Transfer& transfer : generation.transfers)
        transfer.user->on_read_failure("a remote read was cut off " + generation.why_cut_off);
    std::vector<Transfer*> reads;
    generation.endpoint.shut_down([&] {
        for (Transfer& transfer : generation.transfers) {
            if (transfer.is_read) reads.push_back(&transfer);
            detach(transfer);
        }
    });
    for (Transfer* read : reads) end(*read);
}

bool RemoteReads::run_timers(Nanos now) {
    // The transfer that such a failure has struck would never end, and the deadline picks it out.
    for (Generation& generation : generations_) {
        while (const std::optional<std::string> failure = generation.endpoint.take_internal_failure()) {
            generation.why_cut_off = "after the provider reported: " + *failure;
            retire(generation);
        }
    }
    close_retired(now);
    return generations_.size() > (current_ ? 1 : 0);
}

bool RemoteReads::prepare_to_sleep() {
    for (Generation& generation : generations_) {
        if (!generation.endpoint.prepare_to_sleep()) return false;
    }
    return true;
}

} // namespace shunt::btl::ofi
