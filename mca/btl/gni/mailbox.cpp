#include "mca/btl/gni/mailbox.hpp"

#include <sys/mman.h>

namespace shunt::gni {
namespace {

constexpr std::size_t most_per_slab = 32;

struct Unmap {
    std::size_t length;
    void operator()(void* memory) const { munmap(memory, length); }
};

} // namespace

struct Slab {
    std::unique_ptr<void, Unmap> memory;
    Registration registration;
    std::size_t capacity;
    std::size_t taken = 0;
};

Offer Mailbox::offer() const {
    return {.region = address_of(attributes_.msg_buffer),
            .handle = {attributes_.mem_hndl.qword1, attributes_.mem_hndl.qword2},
            .status = address_of(scratch() - status_size),
            .offset = attributes_.mbox_offset,
            .size = attributes_.buff_size,
            .credits = attributes_.mbox_maxcredit,
            .max_message = attributes_.msg_maxsize};
}

gni_smsg_attr_t attributes_in(const Offer& offer) {
    gni_smsg_attr_t attributes{};
    attributes.msg_type = GNI_SMSG_TYPE_MBOX_AUTO_RETRANSMIT;
    attributes.msg_buffer = reinterpret_cast<void*>(offer.region);
    attributes.buff_size = offer.size;
    attributes.mem_hndl.qword1 = offer.handle[0];
    attributes.mem_hndl.qword2 = offer.handle[1];
    attributes.mbox_offset = offer.offset;
    attributes.mbox_maxcredit = static_cast<std::uint16_t>(offer.credits);
    attributes.msg_maxsize = offer.max_message;
    return attributes;
}

MailboxSupply::MailboxSupply(const Domain& domain, gni_cq_handle_t arrivals, std::uint32_t credits,
                             std::uint32_t max_message)
    : domain_(domain), arrivals_(arrivals), shape_(attributes_in({.credits = credits, .max_message = max_message})) {
    unsigned size = 0;
    require(GNI_SmsgBufferSizeNeeded(&shape_, &size), "GNI_SmsgBufferSizeNeeded");
    shape_.buff_size = (size + 63) / 64 * 64;
}

std::shared_ptr<Slab> MailboxSupply::make_slab(std::size_t mailboxes) const {
    const std::size_t length = mailboxes * stride();
    void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    std::unique_ptr<void, Unmap> memory(mapped, {length});
    Registration registration(domain_, address_of(mapped), length, GNI_MEM_READWRITE, arrivals_);
    if (!registration) return nullptr;
    return std::make_shared<Slab>(Slab{std::move(memory), std::move(registration), mailboxes});
}

std::optional<Mailbox> MailboxSupply::take(std::size_t number_in_use) {
    std::shared_ptr<Slab> slab = newest_.lock();
    if (!slab || slab->taken == slab->capacity) {
        newest_ = slab = make_slab(std::clamp<std::size_t>(number_in_use / 4, 1, most_per_slab));
        if (!slab) return std::nullopt;
    }
    gni_smsg_attr_t attributes = shape_;
    attributes.msg_buffer = slab->memory.get();
    attributes.mem_hndl = slab->registration.handle();
    attributes.mbox_offset = slab->taken++ * stride() + Mailbox::status_size + Mailbox::scratch_size;
    return Mailbox(std::move(slab), attributes);
}

} // namespace shunt::gni
