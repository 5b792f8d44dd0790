// The PML's slow side: late acknowledgements, watching the peers that we wait for, outages, and the end of the job.
#include <algorithm>

#include "mca/pml/ob1/ob1.hpp"

namespace shunt::pml::ob1 {
namespace {

constexpr Nanos look_interval = 5 * millisecond;
// Only frees the peer's memory, and a reply would have carried it for nothing, so there is no hurry.
constexpr Nanos ack_delay = 100 * millisecond;
constexpr Nanos time_between_judgements = 100 * millisecond;

} // namespace

void Ob1::housekeeping(Nanos now) {
    common_.bml.housekeeping(now);
    if (now >= next_look_) {
        next_look_ = now + look_interval;
        if (common_.acks_owed && acks_due_at_ == never) acks_due_at_ = now + ack_delay;
        if (now >= acks_due_at_) send_owed_acks();
        judge_outages(now);
        if (now >= next_watch_) {
            const Nanos interval = common_.bml.keepalive_interval();
            next_watch_ = now + (interval != 0 ? interval : second);
            if (interval != 0) watch_awaited_peers();
            missed_probes_.clear();
            last_missed_probe_ = {no_rank, 0};
            for (Peer* peer : known_peers_) peer->out.shrink_if_idle();
        }
    }
    if (!common_.to_pump.empty()) pump_peers();
}

// The BML comes last, so that its transports know of everything sent here before they say how long they can sleep.
Nanos Ob1::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    const Nanos now = common_.settings.now();
    const bool was_probing = !missed_probes_.empty();
    next_look_ = 0;
    const std::uint64_t completions = common_.completions;
    housekeeping(now);

    const bool is_waiting =
        was_probing || !common_.posted.empty() || common_.retained != 0 ||
        std::any_of(known_peers_.begin(), known_peers_.end(), [&](Peer* peer) { return is_busy_with(*peer); });
    const Nanos wake_at = std::min({acks_due_at_, next_outage_deadline_, is_waiting ? next_watch_ : never});
    const Nanos sleep = common_.bml.prepare_to_sleep(descriptors);
    const bool has_news = common_.completions != completions || !common_.to_call_back.empty();
    if (has_news || (!common_.to_pump.empty() && pump_peers() != 0)) return 0;
    return std::min(sleep, wake_at == never ? never : wake_at - now);
}

void Ob1::woke() {
    common_.bml.woke();
}

void Ob1::send_owed_acks() {
    common_.acks_owed = false;
    acks_due_at_ = never;
    for (Peer* peer : known_peers_) {
        if (peer->in.owes_ack()) peer->out.send_ack();
    }
}

bool Ob1::is_waiting_wildcard(const Request& request) const {
    return request.peer == any_source && !listening_contexts_.contains(request.envelope.context);
}

bool Ob1::is_busy_with(const Peer& peer) const {
    return !peer.out.waiting().empty() || !peer.server.is_idle() || !peer.puller.pulls().empty() ||
           peer.in.receiving() || (common_.finishing && !peer.out.is_drained());
}

// The peers worth watching. For a wildcard that is all that we have talked to.
std::set<int> Ob1::awaited_peers() const {
    std::set<int> awaited;
    for (const Probe& probe : missed_probes_) awaited.insert(probe.first);
    common_.posted.for_each([&](const Request& request) {
        if (request.peer != any_source || is_waiting_wildcard(request)) awaited.insert(request.peer);
    });
    const bool wildcard = awaited.erase(any_source) != 0;
    for (const Peer* peer : known_peers_) {
        if (wildcard || is_busy_with(*peer)) awaited.insert(peer->rank);
    }
    std::erase_if(awaited, [&](int rank) { return is_lost(rank); });
    return awaited;
}

void Ob1::watch_awaited_peers() {
    for (const int rank : awaited_peers()) common_.bml.watch(rank);
}

// An outage is an error only for those who wait, so an idle peer's may last any time and still heal.
void Ob1::judge_outages(Nanos now) {
    using Sort = bml::Bml::Outage::Sort;
    next_outage_deadline_ = never;
    for (const bml::Bml::Outage& outage : common_.bml.outages()) {
        Peer& peer = peer_of(outage.peer);
        if (outage.sort == Sort::churn && peer.has_advanced()) {
            common_.bml.forgive_churn(peer.rank);
            continue;
        }
        const Nanos left = std::max(common_.settings.outage_timeout - (now - outage.since), outage.certain_at - now);
        const bool is_overdue = left <= 0 || outage.sort == Sort::hopeless;
        next_outage_deadline_ = std::min(next_outage_deadline_, now + (is_overdue ? second : std::min(left, second)));
        if (is_overdue && now >= peer.next_judgement) {
            peer.next_judgement = now + time_between_judgements;
            if (is_needed(peer)) give_up(peer);
        }
    }
}

// The receives that a message from this peer could end.
std::vector<Request*> Ob1::receives_awaiting(const Peer& peer) const {
    std::vector<Request*> found;
    std::map<std::uint64_t, bool> is_member;
    common_.posted.for_each([&](Request& request) {
        if (is_waiting_wildcard(request)) {
            const auto [known, is_new] = is_member.try_emplace(request.envelope.context);
            if (is_new) known->second = membership_(request.envelope.context, peer.rank);
            if (known->second) found.push_back(&request);
        } else if (request.peer == peer.rank) {
            found.push_back(&request);
        }
    });
    return found;
}

bool Ob1::is_needed(const Peer& peer) const {
    const auto could_end = [&](const Probe& probe) {
        return probe.first == any_source ? membership_(probe.second, peer.rank) : probe.first == peer.rank;
    };
    return is_busy_with(peer) || std::any_of(missed_probes_.begin(), missed_probes_.end(), could_end) ||
           !receives_awaiting(peer).empty();
}

void Ob1::give_up(Peer& peer) {
    peer.loss = common_.bml.give_up(peer.rank);
    any_lost_ = true;
    ++common_.completions;
    if (common_.finishing) lost_while_finishing_ = peer.rank;
    for (const auto& [rank, context] : missed_probes_) {
        if (rank == any_source && membership_(context, peer.rank)) lost_under_probes_[context] = peer.rank;
    }
    peer.out.fail();
    peer.in.fail();
    peer.puller.fail();
    peer.server.fail();

    for (Request* request : receives_awaiting(peer)) {
        common_.posted.remove(*request);
        request->peer = peer.rank;
        common_.complete(*request, Status::unreachable);
    }
}

std::string Ob1::describe_loss(int peer) const {
    return is_lost(peer) ? peers_[peer]->loss : "a peer cannot be reached";
}

void Ob1::begin_finishing() {
    common_.finishing = true;
    send_owed_acks();
    for (Peer* peer : known_peers_) common_.attend(*peer);
    flush();
}

// An announced message that nobody receives is no reason to wait: a peer that does want it pulls it before it finishes.
bool Ob1::is_drained() const {
    if (lost_while_finishing_ != no_rank) throw Error(Status::unreachable, describe_loss(lost_while_finishing_));
    return std::all_of(known_peers_.begin(), known_peers_.end(),
                       [](const Peer* peer) { return peer->out.is_drained() && peer->puller.pulls().empty(); });
}

bool Ob1::holds_nothing() const {
    return outstanding().empty() && is_drained() && common_.unexpected.bytes_held() == 0 &&
           common_.pulls.in_use() == 0 && common_.ranges.in_use() == 0 && common_.services.in_use() == 0;
}

std::vector<Outstanding> Ob1::outstanding() const {
    using Sort = Outstanding::Kind;
    std::vector<Outstanding> found;
    const auto add = [&](Sort sort, const Request& request) {
        found.push_back({sort, request.envelope, request.peer, request.buffer.bytes});
    };
    common_.posted.for_each([&](const Request& request) {
        if (request.peer != any_source || is_waiting_wildcard(request)) add(Sort::receive, request);
    });
    for (const Peer* peer : known_peers_) {
        if (peer->in.receiving()) add(Sort::receive, *peer->in.receiving());
        for (const Pull& pull : peer->puller.pulls()) add(Sort::receive, *pull.request);
        peer->server.for_each_request([&](const Request& request) { add(Sort::send, request); });
        for (const Request& request : peer->out.waiting()) add(Sort::send, request);
    }
    for (const Message& message : common_.unexpected.in_order()) {
        found.push_back({Sort::unmatched_message, message.envelope, message.peer, message.bytes});
    }
    return found;
}

} // namespace shunt::pml::ob1
