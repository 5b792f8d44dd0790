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

} // namespace

SharedQueues::Sizes SharedQueues::Sizes::smallest(const Settings& settings) {
    return {fewest_receive_buffers, fewest_send_buffers, buffer_size_for(settings)};
}

std::uint32_t SharedQueues::Sizes::completions() const {
    return receive_buffers + send_buffers * work_per_send_buffer;
}

bool SharedQueues::Sizes::halve() {
    const std::uint64_t before = bytes();
    receive_buffers = std::max(receive_buffers / 2, fewest_receive_buffers);
    send_buffers = std::max(send_buffers / 2, fewest_send_buffers);
    return bytes() < before;
}

std::unique_ptr<SharedQueues> SharedQueues::create(const Adapter& adapter, const Environment& environment) {
    const Settings& settings = environment.settings;
    Sizes sizes{std::min<std::uint32_t>(settings.receive_buffers, adapter.limits().max_srq_wr), settings.send_buffers,
                buffer_size_for(settings)};
    const auto too_large = [&] {
        return sizes.bytes() > std::min(environment.buffer_budget, adapter.limits().max_mr_size) ||
               sizes.completions() > static_cast<std::uint32_t>(adapter.limits().max_cqe);
    };
    while (too_large() && sizes.halve()) continue;

    for (;;) {
        try {
            return std::make_unique<SharedQueues>(adapter, sizes);
        } catch (const VerbsError& error) {
            if (!error.is_about_memory() || !sizes.halve()) throw;
        }
    }
}

SharedQueues::SharedQueues(const Adapter& adapter, const Sizes& sizes)
    : sizes_(sizes),
      buffers_(adapter, sizes.receive_buffers + sizes.send_buffers, sizes.buffer_size),
      work_(sizes.send_buffers * work_per_send_buffer),
      completions_(adapter.create_completion_queue(sizes.completions())) {
    ibv_srq_init_attr wanted{.attr = {.max_wr = sizes.receive_buffers, .max_sge = 1}};
    receives_.reset(created(ibv_create_srq(adapter.domain(), &wanted), "create a shared receive queue"));

    for (Work& work : work_) free_work_.push_back(&work);
    for (std::uint32_t i = 0; i < sizes.send_buffers; ++i)
        free_buffers_.push_back(buffers_.at(sizes.receive_buffers + i));
    for (std::uint64_t first = 0; first < sizes.receive_buffers; first += batch) {
        const std::size_t count = std::min<std::size_t>(batch, sizes.receive_buffers - first);
        for (std::size_t i = 0; i < count; ++i) polled_[i].wr_id = (first + i) << 1 | 1;
        repost({polled_.data(), count});
    }
    if (broken_) throw VerbsError("post receive buffers", EIO);
}

void SharedQueues::request_notification() {
    if (ibv_req_notify_cq(completions_.get(), 0) != 0) broken_ = true;
}

void SharedQueues::repost(std::span<const ibv_wc> completions) {
    ibv_recv_wr requests[batch];
    ibv_sge parts[batch];
    int count = 0;
    for (const ibv_wc& completion : completions) {
        if (!is_receive(completion)) continue;
        parts[count] = gather(fragment_of(completion), sizes_.buffer_size, buffer_key());
        requests[count] = {completion.wr_id, requests + count + 1, parts + count, 1};
        ++count;
    }
    if (count == 0) return;
    requests[count - 1].next = nullptr;
    if (ibv_recv_wr* refused = nullptr; ibv_post_srq_recv(receives_.get(), requests, &refused) != 0) broken_ = true;
}

Work* SharedQueues::take_work(Endpoint& owner, bool with_buffer) {
    if (free_work_.empty() || (with_buffer && free_buffers_.empty())) return nullptr;
    Work* work = free_work_.back();
    free_work_.pop_back();
    work->owner = &owner;
    if (with_buffer) {
        work->buffer = free_buffers_.back();
        free_buffers_.pop_back();
    }
    return work;
}

void SharedQueues::release(Work& work) {
    if (work.buffer) free_buffers_.push_back(std::exchange(work.buffer, nullptr));
    work.destination.reset();
    work.owner = nullptr;
    free_work_.push_back(&work);
}

} // namespace shunt::openib
