#include "mca/btl/ofi/messenger.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>

#include "framework/util/assert.hpp"
#include "framework/util/text.hpp"

namespace shunt::btl::ofi {
namespace {

constexpr std::uint64_t the_tag = 0;
constexpr std::size_t cache_line = 64;
// The kernel copies into pages of its own, just after the provider's header. On AMD's processors that is ten times
// slower if the source begins a page, so the first buffer, which is the most used, does not.
constexpr std::size_t first_offset = 2048;
constexpr std::size_t send_buffers_per_block = 16;
// Beyond this, the provider's copy costs more than a completion does.
constexpr std::size_t longest_inject = 1024;
constexpr Nanos pause_after_failed_growth = 100 * millisecond;
// A provider that hides connections dials anew at each try, so tries grow rarer as the wait grows longer.
constexpr Nanos waited_per_pause = 8, longest_pause = 20 * millisecond;

Buffer& buffer_of(void* context) {
    return *static_cast<Buffer*>(context);
}

} // namespace

Messenger::Messenger(Domain& domain, std::size_t message_size, std::size_t receive_buffers, Listener& listener)
    : domain_(domain),
      listener_(listener),
      message_size_(message_size),
      receive_buffers_(std::min(receive_buffers, domain.info().rx_attr->size)),
      inject_limit_(std::min(longest_inject, domain.info().tx_attr->inject_size)),
      endpoint_(domain) {
    try {
        add_buffers(send_buffers_per_block, false);
        add_buffers(receive_buffers_, true);
    } catch (...) {
        blocks_.clear(); // nothing is posted yet, and a region may have to go before its endpoint
        throw;
    }
    post_receives();
}

Messenger::~Messenger() {
    endpoint_.shut_down([&] {
        for (Block& block : blocks_) block.region.reset();
    });
}

void Messenger::add_buffers(std::size_t count, bool for_receiving) {
    // An odd number of lines, so that the buffers' beginnings do not all share a few sets of the cache.
    const std::size_t stride = ((message_size_ + cache_line - 1) / cache_line | 1) * cache_line;
    const std::size_t bytes = first_offset + count * stride;
    Block block{Mapping::anonymous(bytes)};
    if (!block.memory) throw Error(Status::no_resources, "cannot map eager buffers: " + error_text(errno));
    if (domain_.has_mode(FI_MR_LOCAL))
        block.region = endpoint_.register_memory(block.memory.base(), bytes, FI_SEND | FI_RECV);
    const Block& kept = blocks_.emplace_back(std::move(block));
    for (std::size_t i = 0; i < count; ++i) {
        Buffer& buffer = buffers_.emplace_back();
        buffer.data = kept.memory.base() + first_offset + i * stride;
        buffer.descriptor = kept.region ? fi_mr_desc(kept.region.get()) : nullptr;
        buffer.is_for_receiving = for_receiving;
        (for_receiving ? to_repost_ : free_).push_back(buffer);
    }
}

// There is no limit but the peers' windows, since a peer that is cut off keeps the buffers that were posted to it.
bool Messenger::grow() {
    if (monotonic_now() < next_growth_) return false;
    try {
        add_buffers(send_buffers_per_block, false);
        return true;
    } catch (const Error&) {
        next_growth_ = monotonic_now() + pause_after_failed_growth;
        return false;
    }
}

void Messenger::post_receives() {
    while (Buffer* buffer = to_repost_.front()) {
        const long result = fi_trecv(endpoint_.get(), buffer->data, message_size_, buffer->descriptor, FI_ADDR_UNSPEC,
                                     the_tag, 0, &buffer->context);
        if (result != 0) return;
        to_repost_.pop_front();
    }
}

Destination& Messenger::destination(std::string_view name) {
    auto& [key, destination] = *destinations_.try_emplace(std::string(name)).first;
    destination.name = key;
    return destination;
}

void Messenger::send(Destination& to, ConnectionId sender, std::size_t length, bool needs_completion) {
    SHUNT_ASSERT(!free_.empty() && length <= message_size_);
    Buffer& buffer = *free_.pop_front();
    buffer.needs_completion = needs_completion;
    buffer.length = length;
    buffer.sender = sender;
    if (to.backlog.empty()) [[likely]] {
        if (try_send(to, buffer)) [[likely]]
            return;
        to.refused_since = monotonic_now();
        to.retry_at = 0;
        with_backlog_.push_back(&to);
    }
    to.backlog.push_back(buffer);
}

// False if the provider has no room. Otherwise the buffer is posted or free.
bool Messenger::try_send(Destination& to, Buffer& buffer) {
    if (to.address == FI_ADDR_NOTAVAIL) [[unlikely]]
        to.address = endpoint_.insert(to.name);
    const bool injects = buffer.length <= inject_limit_ && !buffer.needs_completion;
    const long result = to.address == FI_ADDR_NOTAVAIL ? -FI_EADDRNOTAVAIL
                        : injects ? fi_tinject(endpoint_.get(), buffer.data, buffer.length, to.address, the_tag)
                                  : fi_tsend(endpoint_.get(), buffer.data, buffer.length, buffer.descriptor, to.address,
                                             the_tag, &buffer.context);
    to.took_last_send = result == 0;
    if (result == -FI_EAGAIN) return false;
    if (result == 0 && !injects)
        ++sends_posted_;
    else
        free_.push_front(buffer);
    if (result != 0) [[unlikely]]
        listener_.on_send_failure(buffer.sender, failure_text("send", result));
    return true;
}

int Messenger::retry_backlogs() {
    const Nanos now = monotonic_now();
    int sent = 0;
    std::erase_if(with_backlog_, [&](Destination* to) {
        if (now < to->retry_at) return false;
        while (Buffer* buffer = to->backlog.pop_front()) {
            if (!try_send(*to, *buffer)) {
                to->backlog.push_front(*buffer);
                to->retry_at = now + std::min((now - to->refused_since) / waited_per_pause, longest_pause);
                return false;
            }
            to->refused_since = now;
            ++sent;
        }
        to->refused_since = never;
        return true;
    });
    return sent;
}

void Messenger::drop_backlog(Destination& destination) {
    while (Buffer* buffer = destination.backlog.pop_front()) free_.push_front(*buffer);
    destination.refused_since = never;
}

void Messenger::expire_backlogs(Nanos refused_before) {
    std::erase_if(with_backlog_, [&](Destination* to) {
        if (to->connections == 0 && to->refused_since < refused_before) drop_backlog(*to);
        return to->backlog.empty();
    });
}

void Messenger::forget(Destination& destination) {
    drop_backlog(destination);
    std::erase(with_backlog_, &destination);
    // Only ofi_rxm says what becomes of sends to an address that is removed. If it refused the last send, it may have
    // no connection there, and would crash in closing it.
    if (domain_.info().ep_attr->protocol == FI_PROTO_RXM && std::exchange(destination.took_last_send, false))
        endpoint_.remove(std::exchange(destination.address, FI_ADDR_NOTAVAIL));
}

// Receive buffers are posted again by the next call, when the host has had its chance to reply.
int Messenger::progress() {
    post_receives();
    std::array<fi_cq_msg_entry, 32> entries;
    const long count = endpoint_.read_completions(entries);
    if (count < 0) [[unlikely]] {
        on_failure(count);
        return count == -FI_EAVAIL ? 1 : 0;
    }
    for (const fi_cq_msg_entry& entry : std::span(entries.data(), count)) {
        Buffer& buffer = buffer_of(entry.op_context);
        if (buffer.is_for_receiving) {
            listener_.on_message({buffer.data, std::min(entry.len, message_size_)});
            to_repost_.push_back(buffer);
        } else {
            --sends_posted_;
            free_.push_front(buffer);
        }
    }
    return static_cast<int>(count) + (with_backlog_.empty() ? 0 : retry_backlogs());
}

// A message that was lost with no word of its sender leaves a gap, which the sender's probes find.
void Messenger::on_failure(long error) {
    const std::optional<RdmEndpoint::Failure> failure = endpoint_.take_failure(error);
    if (!failure) return listener_.on_queue_failure(failure_text("read the completion queue", error));
    if (!failure->context) return;
    Buffer& buffer = buffer_of(failure->context);
    if (buffer.is_for_receiving) return to_repost_.push_back(buffer);
    --sends_posted_;
    free_.push_front(buffer);
    listener_.on_send_failure(buffer.sender, "send: " + failure->text);
}

} // namespace shunt::btl::ofi
