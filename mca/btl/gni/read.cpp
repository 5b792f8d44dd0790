#include "mca/btl/gni/read.hpp"

#include <algorithm>
#include <cstring>

namespace shunt::gni {
namespace {

constexpr std::uint64_t longest_get = 512 << 20;
constexpr std::uint64_t tail_offset = get_alignment; // in the scratch memory, after the head's word
constexpr std::uint64_t longest_short_read = Read::scratch_size - 2 * get_alignment;

} // namespace

bool Read::begin(const Domain& domain, std::byte* destination, const RemoteRange& source) {
    destination_ = destination;
    source_ = source;
    steps_left_ = failures = 0;
    head_ = source.length;
    middle_ = 0;
    if (source.length > longest_short_read) {
        const std::uint64_t landing = align_up(address_of(destination));
        head_ = align_up(source.address) - source.address;
        middle_ = align_down(source.length - std::max(head_, landing - address_of(destination)));
        registration_ = Registration(domain, landing, middle_, GNI_MEM_READWRITE);
        if (!registration_) return false;
        const std::uint64_t tail = source.address + head_ + middle_;
        add_step(landing, source.address + head_, tail);
        add_step(address_of(scratch_) + tail_offset, tail, source.address + source.length);
    }
    add_step(address_of(scratch_), source.address, source.address + head_);
    return true;
}

void Read::add_step(std::uint64_t local, std::uint64_t remote_start, std::uint64_t remote_end) {
    if (remote_start == remote_end) return;
    steps_[steps_left_++] = {local, align_down(remote_start), align_up(remote_end) - align_down(remote_start)};
}

void Read::describe_step(std::uint64_t fma_limit) {
    const Step& step = steps_[steps_left_ - 1];
    const bool is_middle = middle_ != 0 && steps_left_ == 1;
    descriptor = {};
    descriptor.length = std::min(step.length, longest_get);
    descriptor.type = descriptor.length <= fma_limit ? GNI_POST_FMA_GET : GNI_POST_RDMA_GET;
    descriptor.local_addr = step.local;
    descriptor.local_mem_hndl = is_middle ? registration_.handle() : scratch_handle_;
    descriptor.remote_addr = step.remote;
    descriptor.remote_mem_hndl = source_.handle;
}

bool Read::finish_step() {
    Step& step = steps_[steps_left_ - 1];
    const std::uint64_t done = std::min(step.length, longest_get);
    step = {step.local + done, step.remote + done, step.length - done};
    failures = 0;
    if (step.length != 0 || --steps_left_ != 0) return false;
    registration_.reset();
    assemble();
    return true;
}

void Read::assemble() {
    const auto* landing = reinterpret_cast<const std::byte*>(align_up(address_of(destination_)));
    if (middle_ != 0 && landing != destination_ + head_) std::memmove(destination_ + head_, landing, middle_);
    std::memcpy(destination_, scratch_ + source_.address % get_alignment, head_);
    std::memcpy(destination_ + head_ + middle_, scratch_ + tail_offset, source_.length - head_ - middle_);
}

} // namespace shunt::gni
