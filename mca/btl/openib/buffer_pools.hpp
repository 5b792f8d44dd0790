// A port's eager buffers. Each pool is a stack of chunks that are registered one by one, so that it can grow and
// shrink.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "mca/btl/openib/adapter.hpp"

namespace shunt::openib {

struct Buffer {
    std::byte* data = nullptr;
    std::uint32_t key = 0;
};

using Chunk = std::shared_ptr<const PinnedBuffers>;

class SendPool {
public:
    std::uint32_t size() const { return size_; }
    bool empty() const { return free_.empty(); }
    bool is_scarce() const { return 2 * free_.size() < size_; }
    bool has_grown() const { return chunks_.size() > 1; }

    Buffer take() {
        const Buffer buffer = free_.back();
        free_.pop_back();
        most_in_use_ = std::max<std::size_t>(most_in_use_, size_ - free_.size());
        return buffer;
    }
    void give_back(Buffer buffer) { free_.push_back(buffer); }

    void add(Chunk chunk);
    // Frees the chunks that have not been needed since the last call.
    void shrink();

private:
    std::vector<Chunk> chunks_;
    std::vector<Buffer> free_;
    std::uint32_t size_ = 0;
    std::size_t most_in_use_ = 0;
};

// A buffer that has been posted cannot be taken back from the device. So the pool shrinks by retiring its last chunks:
// their buffers are not posted again after their next use, and the chunks are freed when all have come back.
class ReceivePool {
public:
    static constexpr std::size_t largest_batch = 32;

    // A receive's id is odd, to tell it from a Work's address.
    static bool is_receive(const ibv_wc& completion) { return (completion.wr_id & 1) != 0; }
    const std::byte* fragment_of(const ibv_wc& completion) const { return buffers_[completion.wr_id >> 1].data; }

    std::uint32_t size() const { return buffers_.size(); }
    std::uint32_t in_service() const { return in_service_; }
    // The retired buffers that the device still has.
    std::uint32_t awaited() const { return size() - in_service_ - returned_.size(); }
    // How many would stay in service after retire_beyond(wanted).
    std::uint32_t size_for(std::uint32_t wanted) const;

    // These three return false if the device refuses the buffers.
    bool add(ibv_srq* queue, Chunk chunk);
    // Gives the buffers of the receives among `completions` back to the device, with one call.
    bool repost(ibv_srq* queue, std::span<const ibv_wc> completions);
    bool end_retirement(ibv_srq* queue);

    void retire_beyond(std::uint32_t wanted) { in_service_ = size_for(wanted); }

private:
    bool post(ibv_srq* queue, std::span<const std::uint32_t> indices) const;
    void take_retired(std::uint32_t index);

    std::vector<Chunk> chunks_;
    std::vector<Buffer> buffers_;
    std::uint32_t buffer_size_ = 0;
    std::uint32_t in_service_ = 0; // those with a lower index
    std::vector<std::uint32_t> returned_;
};

} // namespace shunt::openib
