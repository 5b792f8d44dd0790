#include "mca/btl/openib/port.hpp"

#include <sys/epoll.h>
#include <sys/random.h>

#include <algorithm>

#include "framework/util/status.hpp"

namespace shunt::openib {
namespace {

constexpr Nanos reopen_interval = 500 * millisecond;
constexpr std::uint32_t polls_per_mailbox_look = 16;
// An event announces that a link is back. In case none comes, a link that is down is looked at, ever more seldom.
constexpr Nanos first_recheck = second, last_recheck = 64 * second;
constexpr std::uint32_t slowness_for_standby = 4;
constexpr Nanos pinning_time_per_byte = 1;

} // namespace

std::uint64_t random_bits() {
    std::uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) == sizeof bits) return bits;
    return static_cast<std::uint64_t>(monotonic_now()) * 0x9e3779b97f4a7c15;
}

void watch(int epoll, int fd) {
    epoll_event readable{.events = EPOLLIN};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &readable) != 0) check(errno, "watch a descriptor");
}

Port::Port(Environment& environment, const std::string& device, int number, int epoll)
    : environment_(environment),
      device_(device),
      name_(format("%s:%d", device.c_str(), number)),
      number_(number),
      epoll_(epoll),
      distance_(environment.host.distance(&environment.host, device.c_str())),
      pinning_affects_fork_(ibv_is_fork_initialized() == IBV_FORK_ENABLED) {
    const Settings& settings = environment.settings;
    module_ = {name_.c_str(), settings.exclusivity, 0, settings.max_send_size, settings.eager_limit};
    watch(epoll_, control_.wait_fd());
    install(control_.share<Adapter>(device_, number_, settings, control_));
}

Port::~Port() {
    // Endpoints that the host has never seen: spare their peers the wait.
    for (auto next = endpoints_.begin(); next != endpoints_.end();) {
        Endpoint& endpoint = (next++)->second;
        if (!endpoint.is_closing()) close(endpoint);
    }
    environment_.registrations->clear(adapter_.get());
    control_.finish();
}

// The address is about to be published, so this once the port is surveyed on the caller's thread.
void Port::start(std::uint8_t module_index) {
    module_index_ = module_index;
    describe_device();
    take_survey(std::async(std::launch::deferred, survey()));
}

// Many Ethernet NICs offer RoCE, those of management networks among them. A port that the user has named is wanted.
void Port::update_exclusivity() {
    const Settings& settings = environment_.settings;
    const bool is_slow = speed_ != 0 && speed_ * slowness_for_standby <= environment_.top_speed;
    const bool stands_by = is_slow && settings.included.empty() && settings.exclusivity != 0;
    const std::uint32_t exclusivity = settings.exclusivity - (stands_by ? 1 : 0);
    if (std::exchange(module_.exclusivity, exclusivity) == exclusivity) return;
    const std::string role = stands_by ? format(
                                             "stands by, as it runs at %u Mbit/s and another port at %u; name it in "
                                             "btl_openib_if_include to use it all the same",
                                             speed_, environment_.top_speed)
                                       : "carries traffic while it is up";
    environment_.log(1, name_ + " " + role);
    describe("role", role);
}

void Port::install(std::shared_ptr<const Adapter> adapter) {
    adapter_ = std::move(adapter);
    for (const int fd : {adapter_->event_fd(), adapter_->completion_fd()}) watch(epoll_, fd);
}

void Port::close_device() {
    // Closing would not do: that happens later, and a forked child may hold them open still longer.
    for (const int fd : {adapter_->event_fd(), adapter_->completion_fd()})
        epoll_ctl(epoll_, EPOLL_CTL_DEL, fd, nullptr);
    environment_.registrations->clear(adapter_.get());
    mailbox_.reset();
    adapter_.reset();
}

std::function<Port::Survey()> Port::survey() const {
    return [adapter = adapter_, needs_mailbox = !mailbox_] {
        Survey found{.attributes = adapter->query_port()};
        try {
            found.link = adapter->link_of(found.attributes);
        } catch (const VerbsError&) {
            throw;
        } catch (const std::runtime_error& error) {
            found.trouble = error.what();
            found.is_misconfigured = dynamic_cast<const Error*>(&error) != nullptr;
        }
        if (found.link && needs_mailbox) found.mailbox = adapter->control().share<Mailbox>(adapter, *found.link);
        return found;
    };
}

void Port::refresh_link() {
    if (is_lost()) return;
    recheck_at_ = never;
    survey_is_stale_ = std::exchange(is_surveying_, true);
    if (survey_is_stale_) return;
    control_.post(survey(), [this](std::future<Survey> outcome) {
        is_surveying_ = false;
        if (survey_is_stale_ || is_lost()) return refresh_link();
        take_survey(std::move(outcome));
    });
}

void Port::take_survey(std::future<Survey> outcome) {
    Survey found;
    try {
        found = outcome.get();
    } catch (const VerbsError& error) {
        return lose_device(error.what() + (error.is_about_memory() ? environment_.memlock_advice() : ""));
    }
    describe_link(found);
    if (!address_ || found.attributes.state == IBV_PORT_ACTIVE)
        module_.preference = preference(found.attributes, distance_);
    if (!found.link) {
        if (found.is_misconfigured && !address_ && trouble_ != found.trouble)
            environment_.warn_for_host(format("%s is not used: %s", name_.c_str(), found.trouble.c_str()));
        recheck_interval_ = std::clamp(2 * recheck_interval_, first_recheck, last_recheck);
        recheck_at_ = monotonic_now() + recheck_interval_;
        return lose_link(found.trouble);
    }
    recheck_interval_ = 0;
    speed_ = std::max(speed_, speed_of(found.attributes));
    environment_.top_speed = std::max(environment_.top_speed, speed_);
    if (found.mailbox) mailbox_ = std::move(found.mailbox);
    adopt(*found.link);
}

void Port::adopt(const Link& link) {
    if (link_ == link) return;
    if (link_) fail_all("the port's address changed");
    mailbox_->move_to(link);
    link_ = link;
    trouble_.clear();
    if (address_ && (address_->mailbox != mailbox_->number() || address_->location != link.location)) has_moved_ = true;
    address_ = Address{.mailbox = mailbox_->number(),
                       .nonce = nonce_,
                       .location = link.location,
                       .mtu = link.mtu,
                       .reads_served = adapter_->reads_served(),
                       .module = module_index_,
                       .side = environment_.side_channel ? environment_.side_channel->address() : SideAddress{},
                       .partition_key = link.partition.key};
    environment_.log(1, format("%s is up: %s", name_.c_str(), summarize(link).c_str()));
}

void Port::lose_link(const std::string& reason) {
    if (trouble_ != reason) environment_.log(1, format("%s is down: %s", name_.c_str(), reason.c_str()));
    describe("state", "down: " + reason);
    link_.reset();
    if (mailbox_) mailbox_->forget_routes();
    trouble_ = reason;
    fail_all(reason);
}

// The peer's mailbox may have moved in the same reset, even if this one gets its old number again.
void Port::lose_device(const std::string& reason) {
    lose_link(reason);
    if (queues_) queues_->mark_broken();
    has_moved_ = address_.has_value();
    reopen_at_ = monotonic_now() + reopen_interval;
}

void Port::lose_queues(const std::string& reason) {
    queues_->mark_broken();
    for (auto& [id, endpoint] : endpoints_)
        if (endpoint.is_attached()) endpoint.fail(reason);
}

void Port::fail_all(const std::string& reason) {
    for (auto& [id, endpoint] : endpoints_) endpoint.fail(reason);
}

void Port::take_events() {
    if (!adapter_) return;
    for (const Event& event : adapter_->take_events()) on_event(event);
}

void Port::on_event(const Event& event) {
    switch (event.type) {
    case IBV_EVENT_DEVICE_FATAL: return lose_device("fatal error of the device");
    case IBV_EVENT_SRQ_ERR:
        if (queues_ && event.queue == queues_->receive_queue()) lose_queues("error of the shared receive queue");
        return;
    case IBV_EVENT_CQ_ERR:
        if (queues_ && event.queue == queues_->completion_queue()) return lose_queues("completion queue overrun");
        if (mailbox_ && mailbox_->has_queue(event.queue)) lose_device("error of the datagrams' completion queue");
        return;
    case IBV_EVENT_PORT_ERR:
        // Even if the link is back by now, what was on the wire is lost.
        if (event.port == number_) lose_link("port down");
        [[fallthrough]];
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
        if (event.port == number_) refresh_link();
        return;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED: return on_queue_pair_event(event);
    default: return;
    }
}

void Port::on_queue_pair_event(const Event& event) {
    const auto found = by_queue_pair_.find(event.queue_pair);
    if (found == by_queue_pair_.end()) {
        if (event.type == IBV_EVENT_QP_FATAL && mailbox_ && event.queue_pair == mailbox_->number())
            lose_device("error of the datagram queue pair");
        return;
    }
    Endpoint& endpoint = *found->second;
    const bool has_drained = event.type == IBV_EVENT_QP_LAST_WQE_REACHED;
    if (has_drained) endpoint.has_drained = true;
    if (endpoint.is_closing()) return;
    poll_until_empty(); // a completion, if there is one, tells the cause better
    std::string reason = format("queue pair stopped: %s", ibv_event_type_str(event.type));
    if (has_drained)
        endpoint.fail_with_symptom(std::move(reason));
    else
        endpoint.fail(std::move(reason));
}

// Queues that have served are not kept for the next connection: some drivers never hand back the receive buffer that a
// queue pair was filling when it failed.
void Port::release_unused() {
    if (attached_count_ != 0) return;
    if (queues_ && (queues_used_ || queues_->broken())) {
        queues_.reset();
        queues_used_ = false;
    }
    if (adapter_ && is_lost()) close_device();
}

void Port::reopen_when_due(Nanos now) {
    if (adapter_ || now < reopen_at_ || std::exchange(is_reopening_, true)) return;
    control_.post([this] { return control_.share<Adapter>(device_, number_, environment_.settings, control_); },
                  [this](std::future<std::shared_ptr<Adapter>> opened) {
                      is_reopening_ = false;
                      try {
                          install(opened.get());
                          reopen_at_ = never;
                          refresh_link();
                      } catch (const VerbsError&) {
                          reopen_at_ = monotonic_now() + reopen_interval;
                      }
                  });
}

Nanos Port::next_shrink() const {
    if (!queues_ || queues_->broken() || environment_.settings.idle_time == 0) return never;
    return attached_count_ == 0 || queues_->may_shrink() ? shrink_at_ : never;
}

// True if it should be called again soon.
bool Port::shrink_when_due(Nanos now) {
    const Nanos due = next_shrink();
    if (due == never || now >= due) shrink_at_ = now + environment_.settings.idle_time;
    if (now >= due) {
        for (auto& [id, endpoint] : endpoints_)
            if (endpoint.state() == Endpoint::State::ready) endpoint.give_up_unused();
        queues_->shrink();
        if (endpoints_.empty()) queues_used_ = true; // and so to be released
    }
    if (!queues_ || !queues_->needs_fillers()) return false;

    // One peer at a time is asked, and its answer wakes this process.
    Endpoint* asked = nullptr;
    for (auto& [id, endpoint] : endpoints_) {
        if (endpoint.state() != Endpoint::State::ready) continue;
        if (endpoint.awaits_fillers()) return false;
        asked = &endpoint;
    }
    if (asked) asked->ask_for_fillers(queues_->order_fillers());
    return asked != nullptr;
}

Registration Port::pin(const void* data, std::size_t length, unsigned access) {
    Registration region = environment_.registrations->acquire(
        {adapter_.get(), access}, data, length, [&](btl::Span span) { return register_memory(span, access); });
    if (!region && (errno == ENOMEM || errno == EPERM))
        environment_.warn_of_memlock("large messages cannot be pinned and are copied, which is slower");
    return region;
}

// The control thread does it, since a hung adapter would not answer. Copying is slower, but it can fail over.
Registration Port::register_memory(btl::Span span, unsigned access) {
    // On older mlx5 adapters this flag makes registering slow, which pays only if the registration is kept.
    if (environment_.registrations->why_off().empty()) access |= IBV_ACCESS_RELAXED_ORDERING;
    const auto work = [=, adapter = adapter_] { return adapter->pin(span.data(), span.length(), access); };
    const Nanos time_for_pages = static_cast<Nanos>(span.length()) * pinning_time_per_byte;
    int error = ETIMEDOUT;
    try {
        if (auto region = control_.call(work, environment_.settings.command_timeout + time_for_pages)) return *region;
    } catch (const VerbsError& failure) {
        error = failure.number();
    }
    errno = error;
    return nullptr;
}

// Before Linux 5.12, a child that is forked lacks the pages that are still registered.
void Port::await_unpinning() {
    if (pinning_affects_fork_) control_.call([] { return true; }, environment_.settings.command_timeout);
}

int Port::progress() {
    int events = queues_ ? poll_completions() : 0;
    if (++polls_ % polls_per_mailbox_look == 0) events += read_mailbox();
    if (control_.has_continuations()) [[unlikely]]
        events += control_.run_continuations();
    events += std::exchange(polled_in_passing_, 0);
    return has_news_ ? events + report_news() : events;
}

int Port::look_around() {
    const Nanos now = monotonic_now();
    take_events();
    int events = control_.run_continuations();
    reopen_when_due(now);
    if (now >= recheck_at_) refresh_link();
    update_exclusivity();
    if (adapter_ && adapter_->consume_notifications() && mailbox_ && !mailbox_->request_notification())
        lose_device("the device no longer gives notice of completions");
    events += read_mailbox();
    if (queues_) events += poll_completions();

    bool has_timers = shrink_when_due(now);
    for (auto next = endpoints_.begin(); next != endpoints_.end();) has_timers |= run_timer((next++)->second, now);
    has_timers_ = has_timers;

    events += report_news();
    release_unused();
    return events + std::exchange(polled_in_passing_, 0);
}

int Port::prepare_to_sleep() {
    if (queues_ && !queues_->broken()) {
        queues_->request_notification();
        if (queues_->has_completions() || queues_->broken()) return 0;
    }
    if (has_news_) return 0;
    const Nanos wake_at = std::min({adapter_ || is_reopening_ ? never : reopen_at_, recheck_at_, next_shrink()});
    if (wake_at == never) return -1;
    return static_cast<int>(std::clamp<Nanos>(wake_at - monotonic_now(), 0, last_recheck) / millisecond) + 1;
}

int Port::poll_completions() {
    const std::span<const ibv_wc> completions = queues_->poll();
    if (completions.empty()) {
        if (queues_->broken()) [[unlikely]] {
            for (const auto& [number, endpoint] : by_queue_pair_)
                endpoint->fail_with_symptom("the device refuses work");
        }
        return 0;
    }

    Endpoint* touched[SharedQueues::batch];
    std::size_t count = 0;
    for (const ibv_wc& completion : completions) {
        Endpoint* endpoint = endpoint_of(completion);
        if (!endpoint) continue;
        if (SharedQueues::is_receive(completion))
            endpoint->on_receive(completion);
        else if (SharedQueues::work_of(completion).owner == endpoint)
            endpoint->on_work_finished(completion);
        if (count == 0 || touched[count - 1] != endpoint) touched[count++] = endpoint;
    }
    queues_->repost(completions);
    for (Endpoint* endpoint : std::span(touched, count)) endpoint->send_what_is_due();
    return static_cast<int>(completions.size());
}

// Or, under steady traffic, until what was in the queue at the start must have been seen.
void Port::poll_until_empty() {
    if (!queues_) return;
    for (std::int64_t left = queues_->limits().completions(); left > 0; left -= SharedQueues::batch) {
        if (poll_completions() == 0) return;
        polled_in_passing_ = 1;
    }
}

Endpoint* Port::endpoint_of(const ibv_wc& completion) {
    if (last_found_ && last_found_->local().queue_pair == completion.qp_num) return last_found_;
    const auto found = by_queue_pair_.find(completion.qp_num);
    return found == by_queue_pair_.end() ? nullptr : last_found_ = found->second;
}

int Port::report_news() {
    if (!has_news_) return 0;
    take_events(); // polling shows a fault's effects first, and the operator needs its cause
    has_news_ = false;
    int count = 0;
    for (auto next = endpoints_.begin(); next != endpoints_.end();) {
        Endpoint& endpoint = (next++)->second;
        if (endpoint.is_closing() && endpoint.lane && !uses_hosts_memory(endpoint)) {
            report_closed(endpoint);
            ++count;
        }
        if (endpoint.state() != Endpoint::State::failed || std::exchange(endpoint.failure_reported, true)) continue;
        if (endpoint.lane) {
            environment_.host.failed(endpoint.lane, SHUNT_BTL_BROKEN, endpoint.failure().c_str());
            ++count;
        } else {
            environment_.log(2, format("%s dropped a request: %s", name_.c_str(), endpoint.failure().c_str()));
            close(endpoint);
        }
    }
    return count;
}

} // namespace shunt::openib
