// A domain's endpoint for messages. Only buffers of the BTL's own are ever posted to it, so it need not be closed to
// take the host's memory back, and its name lasts as long as the process.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/intrusive_list.hpp"
#include "framework/util/mapping.hpp"
#include "mca/btl/ofi/fabric.hpp"
#include "mca/btl/ofi/wire.hpp"

namespace shunt::btl::ofi {

struct Destination;

struct Buffer {
    fi_context2 context; // the provider's while the buffer is posted, and first, so that it names the buffer
    std::byte* data = nullptr;
    void* descriptor = nullptr;
    bool is_for_receiving = false;

    // Of a message to send.
    bool needs_completion = false; // so that a failure to deliver it is reported
    std::size_t length = 0;
    ConnectionId sender = 0;

    ListLink<Buffer> link;
};
using BufferList = IntrusiveList<Buffer, &Buffer::link>;

// A peer's endpoint for messages, which all connections to it share.
struct Destination {
    std::string_view name;
    fi_addr_t address = FI_ADDR_NOTAVAIL; // until it is in the address vector
    BufferList backlog;                   // what the provider has yet to take, in order
    Nanos refused_since = never;          // by the monotonic clock, while there is a backlog
    Nanos retry_at = 0;
    unsigned connections = 0;
    bool took_last_send = false;
    bool is_suspect = false; // a connection has failed, and nothing has been heard since
};

class Messenger {
public:
    class Listener {
    public:
        virtual void on_message(std::span<const std::byte> message) = 0;
        virtual void on_send_failure(ConnectionId sender, const std::string& cause) = 0;
        virtual void on_queue_failure(const std::string& cause) = 0;

    protected:
        ~Listener() = default;
    };

    // Throws Error.
    Messenger(Domain& domain, std::size_t message_size, std::size_t receive_buffers, Listener& listener);
    ~Messenger();

    RdmEndpoint& endpoint() { return endpoint_; }
    std::size_t receive_buffers() const { return receive_buffers_; }
    Destination& destination(std::string_view name);

    // The buffer that the next `send` sends. Null if all are in use and no more can be registered.
    Buffer* next_buffer() { return !free_.empty() || grow() ? free_.front() : nullptr; }
    // What the provider does not take at once joins the destination's backlog.
    void send(Destination& to, ConnectionId sender, std::size_t length, bool needs_completion = false);
    // Drops the backlog, and under ofi_rxm the connection that it hides, which may be broken for good.
    void forget(Destination& destination);

    // Returns the number of events.
    int progress();
    void post_receives();
    // Gives up on backlogs that no connection needs, and that have not moved since then.
    void expire_backlogs(Nanos refused_before);
    bool has_backlog() const { return !with_backlog_.empty() || !to_repost_.empty(); }
    bool is_sending() const { return sends_posted_ != 0 || !with_backlog_.empty(); }

private:
    struct Block {
        Mapping memory;
        Owned<fid_mr> region;
    };

    void add_buffers(std::size_t count, bool for_receiving);
    bool grow();
    bool try_send(Destination& to, Buffer& buffer);
    int retry_backlogs();
    void drop_backlog(Destination& destination);
    void on_failure(long error);

    Domain& domain_;
    Listener& listener_;
    std::size_t message_size_, receive_buffers_, inject_limit_;
    std::vector<Block> blocks_;
    std::deque<Buffer> buffers_;
    RdmEndpoint endpoint_;
    BufferList free_, to_repost_;
    std::size_t sends_posted_ = 0;
    Nanos next_growth_ = 0;
    std::unordered_map<std::string, Destination> destinations_;
    std::vector<Destination*> with_backlog_;
};

} // namespace shunt::btl::ofi
