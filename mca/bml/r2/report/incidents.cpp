#include "mca/bml/r2/report/incidents.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "framework/util/text.hpp"
#include "mca/btl/btl.h"

namespace shunt::bml::r2 {
namespace {

// A dead switch costs many lanes within moments. Holding the first line this long lets it speak for all of them. To
// blame the right host it must also wait for the lanes that are lost only when an attempt to reopen them times out.
constexpr Nanos gathering_time = 250 * millisecond;
constexpr Nanos gathering_time_among_many = 1750 * millisecond;
constexpr Nanos time_between_lines = 2 * second;
// Idle lanes find the same fault only later, and lanes return after holdoffs of their own.
constexpr Nanos memory = 10 * second;
constexpr Nanos memory_of_a_lasting_state = 60 * second;
constexpr Nanos at_the_end = never - 1;

constexpr std::size_t fixed_size = 2 + sizeof(ProcessName);
constexpr std::size_t most_incidents = 4096;

bool is_good_news(Subject subject) {
    return subject == Subject::restored || subject == Subject::resumed;
}

// Keeps the hosts that are also among the others. True if that leaves fewer.
bool intersect(std::vector<std::string>& hosts, const std::vector<std::string>& others) {
    return std::erase_if(hosts, [&](const auto& host) { return std::ranges::find(others, host) == others.end(); }) != 0;
}

// Whether a fault of these hosts, or of the whole rail if there are none, would account for the claim.
bool covers(const std::vector<std::string>& blamed, const Claim& claim) {
    return blamed.empty() || std::ranges::find_first_of(blamed, claim.hosts) != blamed.end();
}

std::string blame(const Claim& claim) {
    if (claim.hosts.size() > 1 || is_good_news(claim.subject)) return "";
    if (claim.hosts.empty())
        return ". No host is common to all the lanes affected, so suspect the network between them";
    return ". Host " + claim.hosts.front() + " is common to all the lanes affected";
}

} // namespace

std::string Claim::encode() const {
    std::string bytes{static_cast<char>(subject), static_cast<char>(knowledge)};
    bytes.append(reinterpret_cast<const char*>(&speaker), sizeof speaker).append(device);
    for (const std::string& host : hosts) bytes += '\n' + host;
    return bytes.substr(0, SHUNT_BTL_MIN_PAYLOAD);
}

std::optional<Claim> Claim::decode(std::string_view bytes) {
    if (bytes.size() < fixed_size) return {};
    Claim claim{static_cast<Subject>(bytes[0]), static_cast<Knowledge>(bytes[1])};
    std::memcpy(&claim.speaker, bytes.data() + 2, sizeof claim.speaker);
    bytes.remove_prefix(fixed_size);
    claim.device = bytes.substr(0, bytes.find('\n'));
    claim.hosts = split_list(bytes.substr(claim.device.size()), '\n');
    if (claim.subject > Subject::job_ends || claim.knowledge > Knowledge::heard_of_it || claim.hosts.size() > 2)
        return {};
    return claim;
}

Incidents::Incidents(const Settings& settings, ProcessName self, bool has_many_hosts)
    : settings_(settings), self_(self), gathering_time_(has_many_hosts ? gathering_time_among_many : gathering_time) {}

void Incidents::raise(const Claim& claim, int peer, std::string line) {
    Incident* incident = merge(claim);
    if (!incident) return;
    const bool is_first = incident->own_line.empty();
    if (!is_first) ++incident->own_others;
    if (!is_first && claim.knowledge >= incident->own_knowledge) return;
    incident->own_line = std::move(line);
    incident->own_time = settings_.now();
    incident->own_knowledge = claim.knowledge;
    incident->own_peer = peer;
}

void Incidents::withdraw_losses(int peer) {
    for (auto& [key, incident] : incidents_) {
        if (key.first == Subject::lost && incident.own_peer == peer) incident.own_line.clear();
    }
}

void Incidents::heard(const Claim& claim) {
    if (claim.knowledge != Claim::Knowledge::was_chosen) return static_cast<void>(merge(claim));
    const auto found = incidents_.find({claim.subject, claim.device});
    if (found == incidents_.end() || !found->second.best) return;
    // If ranks have chosen differently, two lines are better than none.
    Claim& best = *found->second.best;
    if (best.knowledge != Claim::Knowledge::was_chosen || best.speaker != self_) best.speaker = claim.speaker;
    best.knowledge = Claim::Knowledge::was_chosen;
}

Incidents::Incident* Incidents::merge(const Claim& claim) {
    if (incidents_.size() >= most_incidents) return nullptr;
    const Nanos now = settings_.now();
    Incident& incident = incidents_[{claim.subject, claim.device}];
    if (!incident.best) {
        if (now < incident.covers_until && covers(incident.blamed, claim)) {
            intersect(incident.blamed, claim.hosts);
            return nullptr;
        }
        incident.best = claim;
        incident.is_news = true;
        incident.due =
            claim.subject == Subject::job_ends ? at_the_end : std::max(now + gathering_time_, incident.quiet_until);
        supersede(claim);
    }
    Claim& best = *incident.best;
    if (intersect(best.hosts, claim.hosts)) incident.is_news = true;
    if (std::tie(claim.knowledge, claim.speaker) < std::tie(best.knowledge, best.speaker)) {
        best.knowledge = claim.knowledge;
        best.speaker = claim.speaker;
        incident.is_news = true;
    }
    has_news_ = has_news_ || incident.is_news;
    return &incident;
}

// After good news, bad news of the same device is news again, and the other way round.
void Incidents::supersede(const Claim& claim) {
    for (auto& [key, incident] : incidents_) {
        if (key.second != claim.device || claim.subject == Subject::reopened) continue;
        if (is_good_news(key.first) != is_good_news(claim.subject)) incident.covers_until = 0;
    }
}

std::vector<std::string> Incidents::take_news() {
    has_news_ = false;
    std::vector<std::string> news;
    for (auto& [key, incident] : incidents_) {
        if (!incident.decision.empty()) news.push_back(std::exchange(incident.decision, {}));
        if (std::exchange(incident.is_news, false) && incident.best) news.push_back(incident.best->encode());
    }
    return news;
}

std::vector<std::string> Incidents::open_claims() const {
    std::vector<std::string> claims;
    for (const auto& [key, incident] : incidents_) {
        if (incident.best) claims.push_back(incident.best->encode());
    }
    return claims;
}

Nanos Incidents::print_due(Nanos now) {
    for (;;) {
        Incident* first = nullptr;
        for (auto& [key, incident] : incidents_) {
            if (incident.best && (!first || incident.due < first->due)) first = &incident;
        }
        if (!first || first->due > now) return !first || first->due == at_the_end ? never : first->due;
        close(*first);
    }
}

// Some lanes of a sick rail fail outright, and some of a dead one were yet to be opened. One line says it all.
bool Incidents::is_explained(const Claim& claim, Nanos now) const {
    const auto explains = [&](Subject subject) {
        const auto found = incidents_.find({subject, claim.device});
        if (found == incidents_.end()) return false;
        const Incident& other = found->second;
        return other.best ? covers(other.best->hosts, claim) : now < other.covers_until && covers(other.blamed, claim);
    };
    if (claim.subject == Subject::unavailable && explains(Subject::lost)) return true;
    return (claim.subject == Subject::unavailable || claim.subject == Subject::lost) && explains(Subject::demoted);
}

void Incidents::close(Incident& incident) {
    const Nanos now = settings_.now();
    const Claim claim = *std::exchange(incident.best, std::nullopt);
    const std::string line = std::exchange(incident.own_line, {});
    const int others = std::exchange(incident.own_others, 0);
    if (claim.speaker == self_ && !line.empty() && !is_explained(claim, now)) {
        settings_.tell_user_late(line + (others == 0 ? "" : format(" [and %d more like it]", others)) + blame(claim),
                                 now - incident.own_time);
    }
    Claim decision = claim;
    decision.knowledge = Claim::Knowledge::was_chosen;
    incident.decision = decision.encode();
    has_news_ = true;
    const bool lasts = is_good_news(claim.subject) || claim.subject == Subject::reopened;
    incident.blamed = is_good_news(claim.subject) ? std::vector<std::string>{} : claim.hosts;
    incident.covers_until = now + (lasts ? memory_of_a_lasting_state : memory);
    incident.quiet_until = now + time_between_lines;
    // The opposite may have happened while this line waited.
    for (const auto& [key, other] : incidents_) {
        if (other.best && key.second == claim.device && is_good_news(key.first) != is_good_news(claim.subject)) {
            incident.covers_until = 0;
        }
    }
}

} // namespace shunt::bml::r2
