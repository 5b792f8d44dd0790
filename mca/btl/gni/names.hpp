// The two sides of the name service's mapping: what is asked for, and what is answered.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shunt::gni {

constexpr std::uint32_t unspecified_address = UINT32_MAX;

// The least that is needed to reach a process with a datagram.
struct EndpointName {
    std::uint32_t address = unspecified_address; // of the node's NIC
    std::uint32_t cdm_id = 0;
    std::uint32_t cookie = 0;

    // "gni:ADDRESS:CDM_ID:COOKIE", each in hexadecimal with 0x.
    std::string text() const;
    static std::optional<EndpointName> parse(std::string_view text);

    bool operator==(const EndpointName&) const = default;
};

// One rank of one job.
struct Service {
    static constexpr std::size_t max_length = 103; // of its text, so that a query is one datagram

    std::string job; // "alpsjob:APID", "slurmjob:JOB.STEP" or "pmixjob:NAMESPACE"
    int rank = 0;

    // "JOB:RANK"
    std::string text() const;
    static std::optional<Service> parse(std::string_view text);
};

// "pmixjob:NAMESPACE". The end of a namespace too long for a datagram is replaced by a digest of the whole.
std::string pmix_job(std::string_view name_space);

// The same on every host, unlike std::hash. Not for secrets.
std::uint64_t digest(std::string_view text);

// A cdm_id need only be unique among a node's processes with the same cookie. These three kinds never clash.
constexpr std::uint32_t name_server_id = 0;
// Where a job's name server listens if another job with the same cookie has `name_server_id`.
std::uint32_t spare_name_server_id(std::string_view job);
// Another with each call. Containers may share a pid, so it can be taken.
std::uint32_t next_process_id();

} // namespace shunt::gni
