// One end of a reliable connection: its queue pair, its credits and the memory that it has registered.
//
//   connect --> preparing --> requesting --reply--> joining ---------> ready --> failed
//   request --> preparing --> joining --> answering --ready-to-use--> ready --> failed
//   any of those --close--> stopping --> draining <--> destroying --> gone
//
// In preparing, joining, stopping and destroying, it waits for the control thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "mca/btl/openib/queue_pair.hpp"

namespace shunt::openib {

class Port;

class Endpoint {
public:
    enum class State { preparing, requesting, joining, answering, ready, failed, stopping, draining, destroying };

    Endpoint(Port& port, std::uint64_t id, const Address& peer);
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    ~Endpoint();

    State state() const { return state_; }
    void enter(State state) { state_ = state; }
    bool is_closing() const { return state_ >= State::stopping; }
    const Address& peer() const { return peer_; }
    const Terminal& local() const { return local_; }
    const Terminal& remote() const { return remote_; }
    const std::shared_ptr<QueuePair>& queue_pair() const { return pair_; }

    // Wire-up. The peer's request or reply can come before the other two or after them.
    void attach(std::shared_ptr<SharedQueues> queues);
    bool is_attached() const { return queues_ != nullptr; }
    void adopt(std::shared_ptr<QueuePair> pair, const Link& link);
    void meet(const Datagram& from_peer);
    // Tells the answering side, over the connection itself, that this one can now receive.
    void send_ready_to_use();
    std::uint32_t granted() const { return window_ ? window_->granted() : 0; }

    // As in btl.h.
    void close();
    shunt_btl_result begin_close();
    shunt_btl_result send(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                          void* token);
    shunt_btl_result send_more(const void* header, std::size_t header_length, const void* payload, std::size_t length,
                               void* token);
    shunt_btl_result expose(const void* data, std::size_t length, shunt_btl_key& key, void*& exposure);
    void withdraw(void* exposure);
    shunt_btl_result read(void* destination, std::size_t length, const shunt_btl_key& key, std::uint64_t offset,
                          void* token);

    void on_receive(const ibv_wc& completion);
    void on_work_finished(const ibv_wc& completion);
    // Credits, and whatever else the peer is owed. For after the receive buffers have been posted again.
    void send_what_is_due();

    // These are for a ready endpoint, now and then. True if it should be called again soon.
    bool keep_moving(Nanos now);
    // Once in each btl_openib_idle_time.
    void give_up_unused();
    // Has the peer send that many empty messages.
    void ask_for_fillers(std::uint32_t count);
    bool awaits_fillers() const { return fillers_awaited_ != 0; }

    // The first reason stands. The port tells the host later, from `progress` or `tick`.
    void fail(std::string reason);
    // The same, for what is only the effect of a fault. A reason that is found before the host is told replaces it.
    void fail_with_symptom(std::string symptom);
    const std::string& failure() const { return failure_; }

    // The host's memory that the device may use: the destinations of reads, of which this is the last to finish,
    const Work* last_read() const { return last_read_; }
    // and exposed ranges. True if there were any.
    bool withdraw_all();

    // The port's bookkeeping.
    shunt_btl_lane* lane = nullptr; // null while the host does not know of this endpoint
    bool failure_reported = false;
    bool has_drained = false; // the device will take no more receive buffers for it
    Nanos deadline = 0;       // of the present state's timer
    Nanos waited = 0;         // for a reply so far, not counting time for which this process did not run
    Nanos exposed_until = 0;  // while stopping: how long the host is to wait for the peer's reads to be cut off

private:
    enum class Control : std::uint8_t;
    struct Fragment;

    shunt_btl_result send_now(const Fragment& fragment);
    shunt_btl_result add_to_chain(const Fragment& fragment);
    void post_chain();
    Work* admit(bool with_buffer);
    ibv_sge copy_in(const Work& work, const Fragment& fragment);
    std::uint32_t immediate(std::size_t header_length);

    void on_control(Control kind, std::uint32_t count);
    bool send_control(Control kind, std::uint32_t count);
    void probe();

    Work* take_work(bool with_buffer, std::uint32_t keep_free);
    void track(Work& work, ibv_send_wr& request, bool must_signal);
    bool post(ibv_send_wr& first);
    void fail_for(const char* operation, const ibv_wc& completion);
    Registration pin(const void* data, std::size_t length, unsigned access);

    Port& port_;
    std::shared_ptr<SharedQueues> queues_;
    ibv_qp* handle_ = nullptr; // of pair_
    State state_ = State::preparing;
    std::uint32_t credits_ = 0;          // fragments that this side may send
    std::optional<CreditWindow> window_; // those that the peer may send
    std::uint32_t depth_ = 0, inline_limit_ = 0;
    std::uint32_t outstanding_ = 0; // the length of work_
    std::uint32_t unsignalled_ = 0; // of those, how many come after the last signalled one
    bool is_in_burst_ = false;      // the host has promised another fragment
    bool starved_ = false;          // the host was refused for want of credits
    IntrusiveList<Work, &Work::link> work_;
    const Work* last_read_ = nullptr;

    // Control messages that found no room yet, and the answers that have not come yet.
    bool owes_ready_to_use_ = false;
    std::optional<std::uint32_t> recalled_to_; // how many credits this side may keep
    std::uint32_t fillers_owed_ = 0, fillers_awaited_ = 0;
    bool awaits_surrender_ = false;

    std::shared_ptr<QueuePair> pair_;
    std::unordered_multimap<const void*, Registration> exposures_;
    std::uint32_t max_read_ = 0;
    Address peer_;
    Terminal local_, remote_;
    std::string failure_;
    bool failure_is_symptom_ = false;
};

} // namespace shunt::openib
