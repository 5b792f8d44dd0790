// The registered memory of each connection.
#pragma once

#include <memory>
#include <optional>

#include "mca/btl/gni/ugni.hpp"
#include "mca/btl/gni/wire.hpp"

namespace shunt::gni {

struct Slab;

// A MailboxStatus, scratch space for reads, and an SMSG mailbox, all zeroed.
class Mailbox {
public:
    static constexpr std::uint32_t status_size = 64, scratch_size = 1024;

    Mailbox(std::shared_ptr<Slab> slab, const gni_smsg_attr_t& attributes)
        : slab_(std::move(slab)), attributes_(attributes) {}

    const gni_smsg_attr_t& attributes() const { return attributes_; }
    std::byte* scratch() const {
        return static_cast<std::byte*>(attributes_.msg_buffer) + attributes_.mbox_offset - scratch_size;
    }
    // The NIC reads it at any time.
    volatile MailboxStatus& status() const { return *reinterpret_cast<MailboxStatus*>(scratch() - status_size); }

    // Without the job and the ranks.
    Offer offer() const;

private:
    std::shared_ptr<Slab> slab_;
    gni_smsg_attr_t attributes_;
};

gni_smsg_attr_t attributes_in(const Offer& offer);

// A node has few registrations, so mailboxes come in slabs, which grow with the number in use. None is ever handed out
// twice, because the peer of a closed connection may still write to it; a slab goes with its last mailbox.
class MailboxSupply {
public:
    // Throws Error.
    MailboxSupply(const Domain& domain, gni_cq_handle_t arrivals, std::uint32_t credits, std::uint32_t max_message);

    // Empty if memory or registrations have run out.
    std::optional<Mailbox> take(std::size_t number_in_use);

private:
    std::shared_ptr<Slab> make_slab(std::size_t mailboxes) const;
    std::uint32_t stride() const { return Mailbox::status_size + Mailbox::scratch_size + shape_.buff_size; }

    const Domain& domain_;
    gni_cq_handle_t arrivals_;
    gni_smsg_attr_t shape_{};
    std::weak_ptr<Slab> newest_;
};

} // namespace shunt::gni
