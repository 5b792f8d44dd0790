#include "mca/osc/base/parts.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <numeric>

#include "framework/parameter/parameter.hpp"
#include "framework/util/text.hpp"
#include "mca/coll/base/hosts.hpp"
#include "mca/coll/helpers.hpp"

namespace shunt::osc {

namespace {

const Parameter share_allocated({"osc_base_shared_memory", SHUNT_PARAMETER_BOOLEAN, "true",
                                 "Let the ranks of a host reach each other's MPI_Win_allocate memory directly"});

const auto page = static_cast<std::uint64_t>(getpagesize());
// Beyond any host's memory, and small enough that the sizes of a host's ranks can be added up.
constexpr std::uint64_t absurd_size = std::uint64_t{1} << 48;

std::uint64_t whole_pages(std::uint64_t bytes) {
    return (bytes + page - 1) / page * page;
}

} // namespace

// All that the ranks need to know of each other's settings, from one reduction. Each word is the largest of any rank.
struct Parts::Survey {
    static Survey take(coll::Team& team, const Settings& settings) {
        const auto unit = static_cast<std::uint64_t>(settings.unit);
        const std::uint64_t from_the_end = settings.bytes != 0 ? team.size - team.rank : 0;
        const Survey own{settings.bytes,      ~settings.bytes,           unit, ~unit, from_the_end,
                         settings.contiguous, !share_allocated.boolean()};
        auto words = std::bit_cast<std::array<std::uint64_t, sizeof own / sizeof(std::uint64_t)>>(own);
        coll::take_maximum(team, words);
        return std::bit_cast<Survey>(words);
    }

    bool same_sizes() const { return bytes == ~inverted_bytes; }

    std::uint64_t bytes, inverted_bytes, unit, inverted_unit;
    std::uint64_t memory_from_the_end, wants_contiguous, refuses_to_share;
};

Parts::Parts(coll::Team& team, const Settings& settings)
    : own_rank_(team.rank), dynamic_(settings.flavour == Flavour::dynamic), all_mapped_(team.size == 1) {
    const Survey survey = Survey::take(team, settings);
    if (survey.unit == ~survey.inverted_unit) smallest_ = {~survey.inverted_bytes, settings.unit};
    uniform_ = smallest_ && survey.same_sizes();
    if (survey.memory_from_the_end != 0) first_with_memory_ = team.size - static_cast<int>(survey.memory_from_the_end);

    if (settings.flavour == Flavour::allocated || settings.flavour == Flavour::shared)
        allocate(team, settings, survey);
    else
        keep_private(settings, settings.base);
    if (!dynamic_) exposure_ = Exposure(mapped_.base_of(own()), settings.bytes);
}

void Parts::allocate(coll::Team& team, const Settings& settings, const Survey& survey) {
    if (survey.bytes >= absurd_size)
        throw Error(Status::no_resources, format("a rank asks for %" PRIu64 " bytes, which no host has", survey.bytes));
    const bool must_share = settings.flavour == Flavour::shared && team.size > 1;
    const bool one_host = coll::hosts_of(team).single;
    if (must_share && !one_host)
        throw Error(Status::bad_input, "the ranks are on several hosts: split them with MPI_COMM_TYPE_SHARED first");

    if (team.size > 1 && (must_share || !survey.refuses_to_share)) {
        const int error = share_memory(team, settings, survey);
        all_mapped_ = error == 0 && one_host;
        if (error == 0) return;
        if (must_share)
            throw Error(error == ENOMEM ? Status::no_resources : Status::bad_input,
                        "the ranks cannot map one segment: " + coll::describe_sharing_error(error));
    }
    segment_ = Mapping::anonymous(std::max(settings.bytes, page));
    if (!coll::all_agree(team, static_cast<bool>(segment_)))
        throw Error(Status::no_resources, "a rank could not allocate its part of the window: ask for less");
    keep_private(settings, segment_.base());
}

// Returns 0 or an errno value.
int Parts::share_memory(coll::Team& team, const Settings& settings, const Survey& survey) {
    const std::span<const int> ranks = team.hosts->local_ranks();
    const auto position = std::ranges::lower_bound(ranks, team.rank) - ranks.begin();
    const bool contiguous = settings.flavour == Flavour::shared && survey.wants_contiguous;
    const std::uint64_t room = contiguous ? settings.bytes : whole_pages(settings.bytes);
    std::vector<std::uint64_t> rooms(ranks.size(), room);
    if (!survey.same_sizes()) {
        coll::HostTeam host(team, ranks);
        rooms = coll::gather_from_all(host.team, room);
    }

    const std::uint64_t start = whole_pages(ranks.size() * sizeof(MappedPart));
    const std::uint64_t total = std::reduce(rooms.begin(), rooms.end(), start);
    if (const int error = coll::share_memory(team, ranks, "shunt-window", total, segment_)) return error;
    hosts_ = team.hosts;
    mapped_ = {ranks, reinterpret_cast<MappedPart*>(segment_.base()), segment_.base()};
    own().shape = {settings.bytes, settings.unit};
    own().offset = std::reduce(rooms.begin(), rooms.begin() + position, start);
    return 0;
}

void Parts::keep_private(const Settings& settings, std::byte* base) {
    private_part_ = std::make_unique<MappedPart>();
    private_part_->shape = {settings.bytes, settings.unit};
    mapped_ = {{&own_rank_, 1}, private_part_.get(), base};
}

std::optional<Region> Parts::locate(const Place& place, std::uint64_t length, const Shape& shape) const {
    const Buffer relative = place.layout.buffer(nullptr, place.count);
    Region region{0, relative.bytes, relative.layout};
    if (__builtin_mul_overflow(place.displacement, shape.unit, &region.offset) ||
        __builtin_add_overflow(region.offset, reinterpret_cast<std::intptr_t>(relative.base), &region.offset))
        return std::nullopt;
    const bool valid =
        dynamic_ ? place.rank != own_rank_ || exposure_.find(region, 0, length) : region.lies_within(shape.bytes);
    return valid ? std::optional(region) : std::nullopt;
}

} // namespace shunt::osc
