// How a port's receive buffers are shared out among its peers. A peer needs a credit for each fragment that it sends,
// and its window is the number of credits that it is topped up to. Every peer has a small window, which widens while
// the peer runs out of credits and narrows when it is idle. Nothing here touches a device.
//
//   |<------------------------------- limit -------------------------------->|
//   |<------------------- capacity: the buffers now posted ----->|
//   | peers x (base window + control messages) | lent |   free   |
//   |<------------------- committed ----------------->|
#pragma once

#include <algorithm>
#include <cstdint>

namespace shunt::openib {

class CreditPool {
public:
    static constexpr std::uint32_t base_window = 4;
    static constexpr std::uint32_t buffers_per_peer = base_window + 2; // control messages need no credit

    CreditPool(std::uint32_t limit, std::uint32_t widest_window) : limit_(limit), widest_window_(widest_window) {}

    std::uint32_t committed() const { return peers_ * buffers_per_peer + lent_; }
    bool has_loans() const { return lent_ != 0; }

    // The capacity that would serve the peers, and the windows that were refused for want of it.
    std::uint32_t wanted_capacity() const { return std::min(limit_, std::max(committed(), demand_)); }
    void set_capacity(std::uint32_t buffers) { capacity_ = buffers; }
    void forget_demand() { demand_ = 0; }

private:
    friend class CreditWindow;

    // Half of the buffers are never lent, so that new peers find room without waiting for a recall.
    std::uint32_t lendable() const {
        return std::min(limit_ / 2, limit_ - std::min(limit_, peers_ * buffers_per_peer));
    }
    std::uint32_t fair_window() const {
        return std::min(widest_window_, base_window + lendable() / std::max(borrowers_, 1U));
    }

    std::uint32_t limit_, widest_window_;
    std::uint32_t capacity_ = 0, demand_ = 0;
    std::uint32_t peers_ = 0, borrowers_ = 0, lent_ = 0;
};

// The receiver's account of one peer.
class CreditWindow {
public:
    explicit CreditWindow(CreditPool& pool) : pool_(pool) { ++pool_.peers_; }
    CreditWindow(const CreditWindow&) = delete;
    CreditWindow& operator=(const CreditWindow&) = delete;
    ~CreditWindow();

    std::uint32_t size() const { return size_; }
    // The fragments that the peer may send, or has on their way.
    std::uint32_t granted() const { return granted_; }
    bool is_half_empty() const { return 2 * granted_ <= size_; }

    // A fragment has arrived, or the peer has given credits back. False if it did not have them.
    bool take_back(std::uint32_t credits) {
        if (credits > granted_) return false;
        granted_ -= credits;
        return true;
    }
    // Returns the credits to send.
    std::uint32_t top_up() {
        const std::uint32_t grant = std::max(size_, granted_) - granted_;
        granted_ += grant;
        turnover_ += grant;
        return grant;
    }

    // The peer has used its last credit.
    void widen();
    // Narrows the window to the peer's fair share, and returns to the pool what the peer no longer holds.
    void rebalance();
    // Narrows it fully, unless the peer has used a whole window since the last call.
    void narrow_if_idle();
    // Whether the peer should be asked to give back the credits that it has beyond size().
    bool needs_recall() const;

private:
    void reserve(std::uint32_t buffers);

    CreditPool& pool_;
    std::uint32_t size_ = CreditPool::base_window, granted_ = size_;
    std::uint32_t reserved_ = size_; // at least the larger of those two
    std::uint64_t turnover_ = 0;
    bool is_borrower_ = false;
};

} // namespace shunt::openib
