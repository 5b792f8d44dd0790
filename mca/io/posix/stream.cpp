#include "mca/io/posix/stream.hpp"

#include <algorithm>

namespace shunt::io::posix {
namespace {

// Copying a gap of this size costs about as much as another system call.
constexpr std::int64_t longest_gap = 4096;
// A run this long is worth a system call of its own.
constexpr std::uint64_t long_run = 32 << 10;
constexpr std::int64_t longest_batch = 512 << 10;

} // namespace

std::uint64_t StorageStream::move(std::byte* data, std::uint64_t length) {
    // A walk cannot be cut short, so it goes in steps, and soon stops at the end of the file.
    const std::uint64_t step = placement_.layout.dense() ? length : std::uint64_t{16} << 20;
    data_ = data;
    for (std::uint64_t done = 0; done < length && !at_end_; done += step)
        placement_.layout.for_each_run(offset_ + done, std::min(step, length - done),
                                       [this](std::int64_t displacement, std::uint64_t bytes) {
                                           add({placement_.origin + displacement, bytes});
                                       });
    flush();
    offset_ += length;
    return data_ - data;
}

std::uint64_t StorageStream::move(const Buffer& memory) {
    if (!memory.layout) return move(memory.base, memory.bytes);
    std::vector<std::byte> staging(std::min(memory.bytes, staging_bytes));
    for (std::uint64_t done = 0; done < memory.bytes;) {
        const std::uint64_t length = std::min(memory.bytes - done, staging_bytes);
        if (direction_ == Direction::write) memory.pack(done, staging.data(), length);
        const std::uint64_t moved = move(staging.data(), length);
        if (direction_ == Direction::read) memory.unpack(done, staging.data(), moved);
        done += moved;
        if (moved < length) return done;
    }
    return memory.bytes;
}

bool StorageStream::may_join_batch(Run run) const {
    const std::int64_t gap = run.position - batch_.back().end();
    return gap >= 0 && gap <= longest_gap && std::max(run.length, batch_.back().length) < long_run &&
           run.position - batch_.front().position < longest_batch;
}

void StorageStream::add(Run run) {
    if (!batch_.empty() && !may_join_batch(run)) flush();
    if (!at_end_) batch_.push_back(run);
}

void StorageStream::flush() {
    if (batch_.empty()) return;
    if (direction_ == Direction::read) {
        read_batch();
    } else {
        storage_.write(batch_, data_);
        for (const Run& run : batch_) data_ += run.length;
    }
    batch_.clear();
}

void StorageStream::read_batch() {
    const std::int64_t start = batch_.front().position;
    const Run whole{start, static_cast<std::uint64_t>(batch_.back().end() - start)};
    const bool straight = batch_.size() == 1;
    if (!straight) copy_.resize(whole.length);
    const std::uint64_t got = storage_.read(whole, straight ? data_ : copy_.data());
    at_end_ = got < whole.length;
    if (straight) {
        data_ += got;
        return;
    }
    for (const Run& run : batch_) {
        const std::uint64_t at = run.position - start;
        if (at >= got) break;
        data_ = std::copy_n(copy_.data() + at, std::min(run.length, got - at), data_);
    }
}

} // namespace shunt::io::posix
