#include "mca/btl/openib/buffer_pools.hpp"

#include "framework/util/assert.hpp"

namespace shunt::openib {

void SendPool::add(Chunk chunk) {
    size_ += chunk->count();
    free_.reserve(size_);
    for (std::size_t i = 0; i < chunk->count(); ++i) free_.push_back({chunk->at(i), chunk->key()});
    chunks_.push_back(std::move(chunk));
}

void SendPool::shrink() {
    const std::size_t needed = 2 * std::exchange(most_in_use_, 0);
    while (has_grown() && size_ - chunks_.back()->count() >= needed) {
        const PinnedBuffers& last = *chunks_.back();
        const auto is_in_last = [&](const Buffer& buffer) { return last.holds(buffer.data); };
        if (static_cast<std::size_t>(std::ranges::count_if(free_, is_in_last)) != last.count()) return;
        size_ -= std::erase_if(free_, is_in_last);
        chunks_.pop_back();
    }
}

std::uint32_t ReceivePool::size_for(std::uint32_t wanted) const {
    std::uint32_t kept = 0;
    for (const Chunk& chunk : chunks_) {
        kept += chunk->count();
        if (kept >= std::min(wanted, in_service_)) break;
    }
    return kept;
}

bool ReceivePool::add(ibv_srq* queue, Chunk chunk) {
    buffer_size_ = chunk->size();
    for (std::size_t i = 0; i < chunk->count(); ++i) {
        returned_.push_back(size());
        buffers_.push_back({chunk->at(i), chunk->key()});
    }
    chunks_.push_back(std::move(chunk));
    return end_retirement(queue);
}

bool ReceivePool::repost(ibv_srq* queue, std::span<const ibv_wc> completions) {
    std::uint32_t indices[largest_batch];
    std::size_t count = 0;
    for (const ibv_wc& completion : completions) {
        if (!is_receive(completion)) continue;
        const auto index = static_cast<std::uint32_t>(completion.wr_id >> 1);
        if (index < in_service_) [[likely]]
            indices[count++] = index;
        else
            take_retired(index);
    }
    return count == 0 || post(queue, {indices, count});
}

bool ReceivePool::end_retirement(ibv_srq* queue) {
    in_service_ = size();
    bool accepted = true;
    for (std::size_t first = 0; accepted && first < returned_.size(); first += largest_batch)
        accepted = post(queue, std::span(returned_).subspan(first, std::min(largest_batch, returned_.size() - first)));
    returned_.clear();
    return accepted;
}

bool ReceivePool::post(ibv_srq* queue, std::span<const std::uint32_t> indices) const {
    SHUNT_ASSERT(!indices.empty() && indices.size() <= largest_batch);
    ibv_recv_wr requests[largest_batch];
    ibv_sge parts[largest_batch];
    for (std::size_t i = 0; i < indices.size(); ++i) {
        const Buffer& buffer = buffers_[indices[i]];
        parts[i] = gather(buffer.data, buffer_size_, buffer.key);
        requests[i] = {std::uint64_t{indices[i]} << 1 | 1, requests + i + 1, parts + i, 1};
    }
    requests[indices.size() - 1].next = nullptr;
    ibv_recv_wr* refused = nullptr;
    return ibv_post_srq_recv(queue, requests, &refused) == 0;
}

void ReceivePool::take_retired(std::uint32_t index) {
    returned_.push_back(index);
    if (awaited() != 0) return;
    returned_.clear();
    for (; size() > in_service_; chunks_.pop_back()) buffers_.resize(size() - chunks_.back()->count());
}

} // namespace shunt::openib
