// What two PMLs say to each other. docs/failover.md explains the protocol.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "mca/bml/bml.hpp"

namespace shunt::pml::ob1 {

enum class Kind : std::uint8_t {
    // Fragments that carry the ordered stream.
    slice = bml::first_client_kind, // SliceHeader + some bytes of the stream
    more,                           // on a lane that cannot fail: this byte alone + the stream's next bytes

    // Fragments that move bulk data. Each concerns only the lane that it travels on, and dies with it.
    pull,    // RangeHeader: the receiver asks for a range
    data,    // RangeHeader + a part of that range
    window,  // WindowHeader: the sender has exposed the range instead
    release, // RangeHeader: the receiver has done with a window

    // Frames within the stream. On a lane that cannot fail, an eager Frame may itself be a fragment's header.
    eager,    // Frame + the message
    announce, // Frame + Announcement + either nothing, a key, or the whole of a short synchronous message
    finish,   // Frame: the receiver has all that it wants of the offer named in `context`
    throttle, // Frame: while `tag` is 1, announce every message
};

struct SliceHeader {
    Kind kind = Kind::slice;
    std::uint8_t wants_ack = 0;
    std::uint8_t reserved[6] = {};
    std::uint64_t offset; // of the payload within the stream: the sequence number
    std::uint64_t ack;    // how much of the opposite stream has arrived
};

struct RangeHeader {
    Kind kind;
    std::uint8_t may_read = 0; // pull: a window will do
    std::uint8_t reserved[6] = {};
    std::uint64_t offer;
    std::uint64_t offset;
    std::uint64_t length;
};

struct WindowHeader {
    RangeHeader range;
    shunt_btl_key key;
};

struct Frame {
    Kind kind;
    std::uint8_t reserved[3] = {};
    std::uint32_t length = 0; // of what follows
    std::uint64_t context = 0;
    std::int32_t source = 0;
    std::int32_t tag = 0;
};

// A frame that is written a word at a time, which is how copy_short() reads it soonest.
using FrameWords = std::array<std::uint64_t, sizeof(Frame) / 8>;

inline FrameWords in_words(const Frame& frame) {
    const auto word = [](std::uint64_t first, std::uint64_t then) {
        return std::endian::native == std::endian::little ? first | then << 32 : first << 32 | then;
    };
    const std::array<std::uint8_t, 4> kind{static_cast<std::uint8_t>(frame.kind)};
    return {word(std::bit_cast<std::uint32_t>(kind), frame.length), frame.context,
            word(static_cast<std::uint32_t>(frame.source), static_cast<std::uint32_t>(frame.tag))};
}

struct Announcement {
    enum class Extra : std::uint64_t { nothing, key, message };
    std::uint64_t offer;
    std::uint64_t bytes;
    Extra extra;
};

static_assert(sizeof(SliceHeader) == 24 && sizeof(RangeHeader) == 32 && sizeof(Frame) == 24);

// No eager_limit counts for more, so a receiver need never believe a longer frame.
constexpr std::uint32_t longest_eager_message = 16 << 20;

// Headers arrive unaligned.
template <class Header>
Header load(const void* bytes) {
    Header header;
    std::memcpy(&header, bytes, sizeof header);
    return header;
}

} // namespace shunt::pml::ob1
