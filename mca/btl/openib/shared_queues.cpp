#include "mca/btl/openib/shared_queues.hpp"

#include <algorithm>

namespace shunt::openib {
namespace {

constexpr std::uint32_t cache_line = 64;
constexpr std::uint32_t fewest_receive_buffers = 16, fewest_send_buffers = 8;
constexpr std::uint32_t work_per_send_buffer = 8; // inline sends, credits and reads need no buffer

std::uint32_t buffer_size_for(const Settings& settings) {
    return (SHUNT_BTL_MAX_HEADER + settings.max_send_size + cache_line - 1) / cache_line * cache_line;
}

// False if there is nothing left to give up.
bool halve(SharedQueues::Sizes& sizes) {
    const std::uint64_t before = sizes.bytes();
    sizes.receive_buffers = std::max(sizes.receive_buffers / 2, fewest_receive_buffers);
    sizes.send_buffers = std::max(sizes.send_buffers / 2, fewest_send_buffers);
    return sizes.bytes() < before;
}

Chunk make_chunk(const std::shared_ptr<const Adapter>& adapter, std::uint32_t count, std::uint32_t size) {
    return adapter->control().share<PinnedBuffers>(adapter, count, size);
}

} // namespace

SharedQueues::Sizes SharedQueues::Sizes::smallest(const Settings& settings) {
    return {fewest_receive_buffers, fewest_send_buffers, buffer_size_for(settings)};
}

SharedQueues::Sizes SharedQueues::Sizes::largest(const Adapter& adapter, const Environment& environment) {
    const Settings& settings = environment.settings;
    Sizes sizes{std::min<std::uint32_t>(settings.receive_buffers, adapter.limits().max_srq_wr), settings.send_buffers,
                buffer_size_for(settings)};
    const auto too_large = [&] {
        return sizes.bytes() > std::min(environment.buffer_budget, adapter.limits().max_mr_size) ||
               sizes.completions() > static_cast<std::uint32_t>(adapter.limits().max_cqe);
    };
    while (too_large() && halve(sizes)) continue;
    return sizes;
}

std::uint32_t SharedQueues::Sizes::completions() const {
    return receive_buffers + send_buffers * work_per_send_buffer;
}

SharedQueues::SharedQueues(std::shared_ptr<const Adapter> adapter, const Sizes& limits)
    : adapter_(std::move(adapter)),
      limits_(limits),
      credits_(limits.receive_buffers, adapter_->settings().credits),
      work_(limits.send_buffers * work_per_send_buffer),
      completions_(adapter_->create_completion_queue(limits.completions())) {
    ibv_srq_init_attr wanted{.attr = {.max_wr = limits.receive_buffers, .max_sge = 1}};
    receives_.reset(created(ibv_create_srq(adapter_->domain(), &wanted), "create a shared receive queue"));

    for (Work& work : work_) free_work_.push_back(&work);
    add_for_receiving(make_chunk(adapter_, fewest_receive_buffers, limits.buffer_size));
    add_for_sending(make_chunk(adapter_, fewest_send_buffers, limits.buffer_size));
    if (broken_) throw VerbsError("post receive buffers", EIO);
}

void SharedQueues::request_notification() {
    if (ibv_req_notify_cq(completions_.get(), 0) != 0) broken_ = true;
}

bool SharedQueues::has_finished(const Work& work) {
    std::array<ibv_wc, batch> found;
    while (const int count = broken_ ? 0 : poll_device(found))
        set_aside_.insert(set_aside_.end(), found.begin(), found.begin() + count);
    const auto is_its = [&](const ibv_wc& completion) {
        return completion.wr_id == reinterpret_cast<std::uintptr_t>(&work);
    };
    return std::ranges::any_of(set_aside_, is_its) ||
           std::any_of(polled_.begin(), polled_.begin() + polled_count_, is_its);
}

int SharedQueues::take_aside() {
    int count = 0;
    for (; count < batch && !set_aside_.empty(); set_aside_.pop_front()) polled_[count++] = set_aside_.front();
    return count;
}

Work* SharedQueues::take_work(Endpoint& owner, bool with_buffer) {
    if (with_buffer && send_pool_.is_scarce()) [[unlikely]] {
        grow_for_sends();
        if (send_pool_.empty()) return nullptr;
    }
    if (free_work_.empty()) return nullptr;
    Work* work = free_work_.back();
    free_work_.pop_back();
    work->owner = &owner;
    if (with_buffer) work->buffer = send_pool_.take();
    return work;
}

void SharedQueues::release(Work& work) {
    if (work.buffer.data) send_pool_.give_back(std::exchange(work.buffer, {}));
    work.destination.reset();
    work.owner = nullptr;
    free_work_.push_back(&work);
}

// Each chunk doubles its pool.
void SharedQueues::grow_for_sends() {
    const std::uint32_t count = std::min(send_pool_.size(), limits_.send_buffers - send_pool_.size());
    if (count != 0 && sends_on_order_ == 0 && !cannot_grow_)
        order_chunk(count, &SharedQueues::sends_on_order_, &SharedQueues::add_for_sending);
}

void SharedQueues::grow_for_credits() {
    const std::uint32_t wanted = credits_.wanted_capacity();
    if (wanted <= receive_pool_.in_service() || broken_) return;
    if (!receive_pool_.end_retirement(receives_.get())) broken_ = true;
    credits_.set_capacity(receive_pool_.in_service());
    for (std::uint32_t size = 0; !cannot_grow_ && (size = receive_pool_.size() + receives_on_order_) < wanted;) {
        order_chunk(std::min(size, limits_.receive_buffers - size), &SharedQueues::receives_on_order_,
                    &SharedQueues::add_for_receiving);
    }
}

void SharedQueues::order_chunk(std::uint32_t count, std::uint32_t SharedQueues::*on_order,
                               void (SharedQueues::*add)(Chunk)) {
    this->*on_order += count;
    adapter_->control().post(
        [adapter = adapter_, count, size = limits_.buffer_size] { return make_chunk(adapter, count, size); },
        [queues = shared_from_this(), count, on_order, add](std::future<Chunk> chunk) {
            (*queues).*on_order -= count;
            try {
                ((*queues).*add)(chunk.get());
            } catch (const VerbsError&) { // the buffers that there are will do
                queues->cannot_grow_ = true;
            }
        });
}

void SharedQueues::add_for_receiving(Chunk chunk) {
    if (!receive_pool_.add(receives_.get(), std::move(chunk))) broken_ = true;
    credits_.set_capacity(receive_pool_.in_service());
}

void SharedQueues::shrink() {
    cannot_grow_ = false;
    send_pool_.shrink();
    const std::uint32_t wanted = credits_.wanted_capacity();
    credits_.forget_demand();
    if (receive_pool_.size_for(wanted) == receive_pool_.in_service() || receives_on_order_ != 0) return;
    receive_pool_.retire_beyond(wanted);
    credits_.set_capacity(receive_pool_.in_service());
    fillers_left_ = 2 * receive_pool_.size();
}

bool SharedQueues::may_shrink() const {
    return cannot_grow_ || send_pool_.has_grown() || credits_.has_loans() ||
           receive_pool_.size_for(credits_.committed()) < receive_pool_.in_service();
}

// Fillers need no credits, so only as many are asked for as there are buffers that nobody has been promised.
std::uint32_t SharedQueues::order_fillers() {
    const std::uint32_t posted = receive_pool_.in_service() + receive_pool_.awaited();
    const std::uint32_t free = posted - std::min(posted, credits_.committed());
    const std::uint32_t count = std::min(std::clamp<std::uint32_t>(free, 1, batch), fillers_left_);
    fillers_left_ -= count;
    return count;
}

} // namespace shunt::openib
