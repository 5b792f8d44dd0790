// Has one rank speak for all that see the same fault, and finds the host that their lanes have in common.
//
// A rank that has something to say first sends a claim over the lanes that it has open. Each rank merges the claims
// that it hears, and passes on any change. After a short wait, only the rank whose claim is still the best speaks.
// Each rank then tells its neighbours who that was, so that one which was not running meanwhile does not speak as well.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mca/bml/r2/core/settings.hpp"
#include "runtime/job/process_table.hpp"

namespace shunt::bml::r2 {

// Claims about the same subject and device are about one incident.
enum class Subject : std::uint8_t {
    unavailable,
    lost,
    reopened,
    demoted,
    restored,
    outage,
    resumed,
    unanswered,
    job_ends, // is printed only when the job does end
};

//   | subject 1 | knowledge 1 | speaker 16 | device, and then each suspect host after a newline |
struct Claim {
    // The rank that knows most speaks, and among equals the lowest rank.
    enum class Knowledge : std::uint8_t { was_chosen, has_evidence, saw_it, heard_of_it };

    Subject subject;
    Knowledge knowledge;
    ProcessName speaker;
    std::string device;
    std::vector<std::string> hosts; // those that all the lanes affected have in common: two, one or none

    std::string encode() const;
    static std::optional<Claim> decode(std::string_view bytes);
};

class Incidents {
public:
    // Claims are gathered for longer if there are more than two hosts to choose from.
    Incidents(const Settings& settings, ProcessName self, bool has_many_hosts);

    // This rank would say this line, which is about a lane to `peer`.
    void raise(const Claim& claim, int peer, std::string line);
    // The peer's process seems to have ended, so that the loss of its lanes says nothing about the rails.
    void withdraw_losses(int peer);
    void heard(const Claim& claim);

    // The encoded claims that have changed since the last call, which the peers should hear.
    std::vector<std::string> take_news();
    bool has_news() const { return has_news_; }
    // All those that are still undecided.
    std::vector<std::string> open_claims() const;

    // Prints the lines that are due, and returns when the next will be.
    Nanos print_due(Nanos now);

private:
    struct Incident {
        std::optional<Claim> best; // while it is open
        bool is_news = false;
        std::string decision; // the encoded claim that closed it, until the peers have been told
        Nanos due = never;
        std::string own_line;
        Nanos own_time = 0; // of the event that the line tells of
        Claim::Knowledge own_knowledge = Claim::Knowledge::heard_of_it;
        int own_peer = 0;
        int own_others = 0;

        // What was last said, which covers later claims about the same hosts for a while.
        std::vector<std::string> blamed;
        Nanos covers_until = 0;
        Nanos quiet_until = 0;
    };

    // Null if what was last said covers the claim.
    Incident* merge(const Claim& claim);
    void supersede(const Claim& claim);
    bool is_explained(const Claim& claim, Nanos now) const;
    void close(Incident& incident);

    const Settings& settings_;
    const ProcessName self_;
    const Nanos gathering_time_;
    std::map<std::pair<Subject, std::string>, Incident> incidents_;
    bool has_news_ = false;
};

} // namespace shunt::bml::r2
