#include "mca/btl/sm/segment.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <bit>
#include <cerrno>

namespace shunt::btl::sm {

// A memfd needs no room in /dev/shm, and vanishes with the last process that maps it.
Segment Segment::create(std::uint32_t ring_size, Descriptor& file) {
    file.reset(memfd_create("shunt-sm", MFD_CLOEXEC));
    if (!file || ftruncate(file.get(), static_cast<off_t>(size_for(ring_size))) != 0) return {};
    return attach(ring_size, file);
}

Segment Segment::attach(std::uint32_t ring_size, const Descriptor& file) {
    const std::size_t size = size_for(ring_size);
    struct stat status {};
    if (fstat(file.get(), &status) != 0) return {};
    errno = EPROTO;
    if (!std::has_single_bit(ring_size) || ring_size < smallest_ring || ring_size > largest_ring) return {};
    if (static_cast<std::size_t>(status.st_size) != size) return {};

    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (memory == MAP_FAILED) return {};
    madvise(memory, size, MADV_DONTFORK);
    Segment segment;
    segment.memory_ = {static_cast<std::byte*>(memory), Unmap{size}};
    segment.ring_size_ = ring_size;
    return segment;
}

} // namespace shunt::btl::sm
