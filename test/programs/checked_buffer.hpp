// The checked program's data: what a message holds, and buffers that show any write that they should not have had.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

namespace checked {

inline std::uint64_t current_round = 0;

[[noreturn, gnu::format(printf, 1, 2)]] inline void fail(const char* pattern, ...) {
    char text[400];
    va_list arguments;
    va_start(arguments, pattern);
    std::vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::fprintf(stderr, "checked: FAILED on rank %d in round %llu: %s\n", rank,
                 static_cast<unsigned long long>(current_round), text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    std::_Exit(1);
}

// SplitMix64. Ranks that give it the same seeds draw the same numbers, and so agree on a plan without talking.
class Random {
public:
    Random(std::initializer_list<std::uint64_t> seeds) {
        for (std::uint64_t seed : seeds) state_ = next() ^ seed;
    }
    std::uint64_t next() {
        std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
        z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
        z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
        return z ^ (z >> 31);
    }
    std::size_t below(std::size_t limit) { return next() % limit; }
    std::size_t between(std::size_t low, std::size_t high) { return low + below(high - low + 1); }
    bool one_in(std::size_t chances) { return below(chances) == 0; }

private:
    std::uint64_t state_ = 0;
};

// A message is a window on one endless, repeating noise, so that filling and checking run at the speed of memcpy.
// The period is prime: data that lands a power of two from its place does not pass.
class Noise {
public:
    static void fill(std::uint8_t* data, std::size_t length, std::uint64_t position) {
        for (std::size_t done = 0; done < length; done += period) {
            std::memcpy(data + done, at(position), std::min(period, length - done));
        }
    }

    // The offset of the first wrong byte, or `length`.
    static std::size_t compare(const std::uint8_t* data, std::size_t length, std::uint64_t position) {
        for (std::size_t done = 0; done < length; done += period) {
            const std::size_t part = std::min(period, length - done);
            if (std::memcmp(data + done, at(position), part) == 0) continue;
            return std::mismatch(data + done, data + done + part, at(position)).first - data;
        }
        return length;
    }

    static const std::uint8_t* at(std::uint64_t position) {
        static const std::vector<std::uint8_t> two_periods = make();
        return two_periods.data() + position % period;
    }

private:
    static constexpr std::size_t period = 131071;

    static std::vector<std::uint8_t> make() {
        std::vector<std::uint8_t> bytes(2 * period);
        Random random{period};
        for (std::size_t i = 0; i < period; i += 8) {
            const std::uint64_t word = random.next();
            std::memcpy(&bytes[i], &word, 8);
        }
        std::memcpy(&bytes[period], bytes.data(), period);
        return bytes;
    }
};

struct Message {
    int source = 0;
    int destination = 0;
    int index = 0; // in this round, between these two
    int tag = 0;
    std::size_t length = 0;
    std::uint64_t position = 0; // in the noise
    bool synchronous = false;
};

// Blocks of `block` bytes with `gap` bytes between them. With no gap, plain bytes.
struct Shape {
    std::size_t block = 0;
    std::size_t gap = 0;
    std::size_t misalignment = 0;
};

class Buffer {
public:
    Buffer(std::size_t capacity, Shape shape)
        : capacity_(capacity),
          block_(shape.gap != 0 ? shape.block : capacity + 1),
          gap_(shape.gap),
          storage_(new std::uint8_t[extent(capacity) + 2 * guard + shape.misalignment]),
          data_(storage_.get() + guard + shape.misalignment) {
        std::memset(data_ - guard, poison, guard + (gap_ != 0 ? extent(capacity) : 0));
        guard_at(capacity);
    }

    std::uint8_t* data() { return data_; }
    int count() const { return gap_ != 0 ? 1 : static_cast<int>(capacity_); }

    // Calls `use` with the datatype, and then frees it, as the standard allows while the operation still runs.
    template <class Use>
    void with_type(Use use) const {
        if (gap_ == 0) return static_cast<void>(use(MPI_BYTE));
        const std::size_t whole = capacity_ / block_;
        MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
        MPI_Type_vector(static_cast<int>(whole), static_cast<int>(block_), static_cast<int>(block_ + gap_), MPI_BYTE,
                        &parts[0]);
        const int lengths[] = {1, static_cast<int>(capacity_ % block_)};
        const MPI_Aint places[] = {0, static_cast<MPI_Aint>(whole * (block_ + gap_))};
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_create_struct(2, lengths, places, parts, &type);
        MPI_Type_commit(&type);
        MPI_Type_free(&parts[0]);
        use(type);
        MPI_Type_free(&type);
    }

    // For a receive that may get less than its capacity: a message of this length must leave what follows alone.
    void guard_at(std::size_t length) { std::memset(data_ + extent(length), poison, guard); }

    void fill(const Message& message) {
        for (std::size_t done = 0; done < message.length; done += block_) {
            Noise::fill(data_ + extent(done), std::min(block_, message.length - done), message.position + done);
        }
    }

    // Checks every byte and both guards, and then poisons the message, which MPI must not touch again.
    void check_and_poison(const Message& message, const char* role) {
        for (std::size_t done = 0; done < message.length; done += block_) {
            check_block(message, role, done, std::min(block_, message.length - done));
        }
        used_ = extent(message.length);
        if (!is_poison(data_ - guard, guard) || !is_poison(data_ + used_, guard)) {
            fail("a guard beside %s message %d of %zu bytes from rank %d to rank %d was overwritten", role,
                 message.index, message.length, message.source, message.destination);
        }
        std::memset(data_, poison, used_);
    }

    void check_still_poisoned() const {
        if (!is_poison(data_ - guard, used_ + 2 * guard)) {
            fail("a buffer of %zu bytes was written after its operation had completed", used_);
        }
    }

private:
    static constexpr std::size_t guard = 64;
    static constexpr std::uint8_t poison = 0xDB;

    static bool is_poison(const std::uint8_t* bytes, std::size_t length) {
        return length == 0 || (bytes[0] == poison && std::memcmp(bytes, bytes + 1, length - 1) == 0);
    }

    std::size_t extent(std::size_t length) const { return length + length / block_ * gap_; }

    void check_block(const Message& message, const char* role, std::size_t offset, std::size_t length) const {
        const std::uint8_t* block = data_ + extent(offset);
        const std::size_t wrong = Noise::compare(block, length, message.position + offset);
        if (wrong != length) {
            fail("byte %zu of %zu in %s message %d from rank %d to rank %d is 0x%02x%s, not 0x%02x", offset + wrong,
                 message.length, role, message.index, message.source, message.destination, block[wrong],
                 block[wrong] == poison ? " (the poison)" : "", *Noise::at(message.position + offset + wrong));
        }
        if (length == block_ && !is_poison(block + length, gap_)) {
            fail("a gap in the datatype of %s message %d from rank %d to rank %d was overwritten", role, message.index,
                 message.source, message.destination);
        }
    }

    std::size_t capacity_;
    std::size_t block_;
    std::size_t gap_;
    std::size_t used_ = 0;
    std::unique_ptr<std::uint8_t[]> storage_;
    std::uint8_t* data_;
};

} // namespace checked
