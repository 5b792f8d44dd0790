#include "mca/btl/openib/credits.hpp"

#include <utility>

#include "framework/util/assert.hpp"

namespace shunt::openib {
namespace {

constexpr std::uint32_t growth_factor = 4;

std::uint32_t excess(std::uint32_t amount, std::uint32_t over) {
    return amount - std::min(amount, over);
}

} // namespace

CreditWindow::~CreditWindow() {
    reserve(CreditPool::base_window);
    pool_.borrowers_ -= is_borrower_ ? 1 : 0;
    --pool_.peers_;
}

void CreditWindow::widen() {
    if (!std::exchange(is_borrower_, true)) ++pool_.borrowers_;
    const std::uint32_t wanted = std::min(growth_factor * size_, pool_.fair_window());
    const std::uint32_t loan = std::min(excess(wanted, reserved_), excess(pool_.lendable(), pool_.lent_));
    pool_.demand_ = std::max(pool_.demand_, pool_.committed() + loan);
    reserve(reserved_ + std::min(loan, excess(pool_.capacity_, pool_.committed())));
    size_ = std::max(size_, std::min(wanted, reserved_));
}

void CreditWindow::rebalance() {
    size_ = std::min(size_, pool_.fair_window());
    reserve(std::max(size_, granted_));
}

void CreditWindow::narrow_if_idle() {
    if (std::exchange(turnover_, 0) >= size_) return;
    size_ = CreditPool::base_window;
    if (std::exchange(is_borrower_, false)) --pool_.borrowers_;
}

// A peer that is sending uses up a small surplus by itself.
bool CreditWindow::needs_recall() const {
    return granted_ > size_ && (!is_borrower_ || granted_ > 2 * size_ || pool_.lent_ > pool_.lendable());
}

void CreditWindow::reserve(std::uint32_t buffers) {
    SHUNT_ASSERT(buffers >= CreditPool::base_window);
    pool_.lent_ += buffers - reserved_;
    reserved_ = buffers;
}

} // namespace shunt::openib
