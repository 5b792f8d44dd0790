#include "mpi/core/stack.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <set>

#include "framework/parameter/parameter.hpp"
#include "framework/util/assert.hpp"
#include "mca/bml/r2/r2.hpp"
#include "mca/io/io.hpp"
#include "mca/pml/ob1/ob1.hpp"
#include "mpi/core/connections.hpp"
#include "mpi/core/ft/exit_agreement.hpp"
#include "mpi/core/ft/launcher_watch.hpp"
#include "mpi/core/overlay/address_search.hpp"
#include "mpi/core/overlay/exit_barrier.hpp"
#include "mpi/core/overlay/last_call.hpp"
#include "mpi/core/report/job_report.hpp"
#include "runtime/topology/locality.hpp"

namespace shunt::mpi {
namespace {

namespace ob1 = pml::ob1;

const Framework btl_framework{
    "btl", SHUNT_BTL_VERSION, sizeof(shunt_btl_component),
    "The transports to use, as a,b, or to leave out, as ^a,b. By default, all that work here"};

// There is only one, but job scripts name it.
const Framework pml_framework{"pml", 1, sizeof(shunt_component), "The point-to-point layer, which is always ob1"};

// After this long, MPI_Init looks for a rank that will never come.
constexpr Nanos usual_start = 250 * millisecond;

// How much later than this rank a peer may give up on the same outage.
constexpr Nanos give_up_margin = 10 * second;

// Enough for a last message to fail over. Nobody can be sure to hear that it arrived.
constexpr Nanos time_to_part = 5 * second;

// The end of an outage counts as a death too, and must not come before a silent host has had its time.
ob1::Settings read_pml_settings() {
    ob1::Settings settings = ob1::Settings::read();
    if (const auto resilience = ft::Resilience::Settings::read(); resilience.survives_deaths)
        settings.outage_timeout = std::max(settings.outage_timeout, resilience.silence_timeout + give_up_margin);
    return settings;
}

} // namespace

struct Stack::Layers {
    LaunchedJob& job;
    ob1::Settings pml_settings = read_pml_settings();
    overlay::Forest forest{job.processes()};
    Connections connections{forest};
    JobReport job_report{job.processes()};
    std::unique_ptr<bml::Bml> bml{};
    std::unique_ptr<ob1::Ob1> pml{};
    std::optional<overlay::AddressSearch> address_search{};
    std::optional<ft::Resilience> resilience{};
    std::optional<ft::LauncherWatch> launcher_watch{}; // this and the next only if the job survives deaths
    std::optional<ft::ExitAgreement> exit_agreement{};
    std::list<overlay::ExitBarrier> exit_barriers{};
    std::list<overlay::ExitBarrier> passed_barriers{};
    std::optional<overlay::LastCall> last_call{};
    std::map<int, std::string> departures{}; // with the BML's reasons
    std::set<int> parting_peers{};
    ob1::Ob1::HasLeft has_left = [this](int peer) { return departures.contains(peer) || pml->faults().is_dead(peer); };
    bool has_met_whole_job = false;
    bool peers_may_leave = false;
    int finishers = 0;

    // Several threads may each be closing what was the last session.
    class Finishing {
    public:
        explicit Finishing(Layers& layers) : layers_(layers) {
            layers_.pml->begin_finishing();
            ++layers_.finishers;
        }
        ~Finishing() {
            if (--layers_.finishers == 0) layers_.pml->end_finishing();
        }
        Finishing(const Finishing&) = delete;
        Finishing& operator=(const Finishing&) = delete;

    private:
        Layers& layers_;
    };

    // The BTLs go first, since they may hold the PML's tokens, and then the PML, which may hold the overlay's requests.
    ~Layers() {
        bml.reset();
        pml.reset();
    }

    // Otherwise a peer may leave after its last session, and only the launcher can tell that from a crash.
    bool needs_every_rank() const { return has_met_whole_job && !peers_may_leave; }

    void await_delivery() {
        engine.wait_until([&] { return pml->is_drained(has_left); });
    }

    void pass_barriers(const overlay::ExitBarrier::Context& context) {
        if (!last_call) last_call.emplace(*pml, job.processes());
        last_call->ask_receivers();
        JobReport::Reductions& reductions = job_report.end_profile(forest, bml->counters(), *pml, has_left);
        if (exit_agreement) return agree_to_leave(reductions);
        for (const auto& [id, tree] : forest.trees()) {
            overlay::ExitBarrier& barrier = exit_barriers.emplace_back(context, tree, reductions.at(id));
            for (const auto& [peer, reason] : departures) barrier.note_departure(peer, reason);
        }
        // All advance together, since two ranks need not have them in the same order.
        engine.wait_until([&] {
            last_call->answer_askers();
            return last_call->is_answered(has_left) &&
                   std::ranges::count_if(exit_barriers, [](auto& barrier) { return !barrier.advance(); }) == 0;
        });
        passed_barriers.splice(passed_barriers.end(), exit_barriers);
        while (engine.progress() != 0) continue; // a short message for a freed receive may still lie in shared memory
    }

    void agree_to_leave(JobReport::Reductions& reductions) {
        const auto answer_until = [&](auto done) {
            engine.wait_until([&] {
                last_call->answer_askers();
                return done();
            });
        };
        answer_until([&] { return last_call->is_answered(has_left); });
        exit_agreement->arrive(forest, reductions);
        answer_until([&] { return exit_agreement->is_passed(); });
        while (engine.progress() != 0) continue;
    }

    void handle_death(int peer, const std::string& reason) {
        if (!parting_peers.contains(peer)) {
            if (resilience->survives_deaths()) return resilience->report_death(peer, reason);
            if (needs_every_rank()) job.end_because(reason);
        }
        departures.emplace(peer, reason);
        engine.wake();
        for (overlay::ExitBarrier& barrier : exit_barriers) barrier.note_departure(peer, reason);
    }

    void seek_neighbours(const overlay::Tree& tree) {
        for (const int peer : tree.neighbours()) address_search->start(peer);
    }

    void await_neighbours(const overlay::Tree& tree) {
        seek_neighbours(tree);
        for (const int peer : tree.neighbours())
            engine.wait_without_spinning([&] { return job.address_book().find(peer).has_value(); });
    }

    void await_all_ranks(const overlay::Tree& tree) {
        // The launcher's thread may outlive a wait that ends in an exception.
        const auto succeeded = std::make_shared<std::atomic<std::optional<bool>>>();
        job.start_fence({}, [succeeded](bool result) {
            *succeeded = result;
            engine.wake();
        });
        engine.call_at(monotonic_now() + usual_start, [this, &tree, succeeded] {
            if (succeeded->load()) return;
            job.check_for_absence(std::nullopt, {});
            seek_neighbours(tree);
        });
        engine.wait_without_spinning([&] { return succeeded->load().has_value(); });
        if (!*succeeded->load())
            throw Error(Status::failed, "the launcher gave up waiting for the other ranks to start");
    }
};

Stack::Stack(LaunchedJob& job) : layers_(new Layers{job}) {
    SHUNT_ASSERT(engine.held());
    if (pml_framework.select().empty()) reject_parameter("pml", "empty or ob1");
    Layers& layers = *layers_;
    layers.bml = bml::r2::open(job, btl_framework.select(), bml::r2::Settings::read());
    layers.pml = std::make_unique<ob1::Ob1>(job, *layers.bml, layers.pml_settings);
    layers.address_search.emplace(job, *layers.pml, layers.forest);
    job.on_address_request([&layers](int peer) { layers.address_search->start(peer); });
    layers.bml->on_peer_death([&layers](int peer, const std::string& reason) { layers.handle_death(peer, reason); });
    layers.resilience.emplace(job, *layers.bml, *layers.pml, layers.forest, ft::Resilience::Settings::read());
    const bool oversubscribed = job.identity().oversubscribed;
    engine.start(*layers.pml, {oversubscribed, oversubscribed ? ranks_per_processor(job.identity().local_size) : 1});
    if (!survives_deaths()) return;
    layers.launcher_watch.emplace(job, *layers.resilience);
    layers.exit_agreement.emplace(*layers.resilience, *layers.pml, job.processes());
}

Stack::~Stack() {
    layers_->launcher_watch.reset();
    engine.stop();
}

pml::Pml& Stack::pml() {
    return *layers_->pml;
}

ft::Resilience& Stack::resilience() {
    return *layers_->resilience;
}

bool Stack::survives_deaths() const {
    return layers_->resilience->survives_deaths();
}

void Stack::set_membership(pml::Membership membership) {
    layers_->pml->set_membership(std::move(membership));
}

std::vector<bml::DeviceCounters> Stack::counters() const {
    return layers_->bml->counters();
}

void Stack::begin_profile() {
    layers_->job_report.begin_profile();
}

// If the neighbours' addresses must come from other hosts, they are fetched before the fence, so that every rank has
// them by the time that any returns. In case the fence brought none after all, check afterwards too.
void Stack::meet_whole_job() {
    SHUNT_ASSERT(engine.held());
    Layers& layers = *layers_;
    const overlay::Tree& tree = layers.forest.cover_job();
    layers.has_met_whole_job = true;
    if (!layers.job.fence_brings_addresses()) layers.await_neighbours(tree);
    layers.await_all_ranks(tree);
    if (!layers.job.is_on_one_host()) layers.await_neighbours(tree);
    layers.resilience->forest_changed();
}

void Stack::meet(std::vector<int> peers) {
    SHUNT_ASSERT(engine.held());
    Layers& layers = *layers_;
    if (!std::ranges::all_of(peers, [&](int peer) { return layers.job.processes().is_in_own_job(peer); })) {
        std::ranges::sort(peers);
        layers.seek_neighbours(layers.connections.establish(peers));
    } else if (peers.size() > 1) {
        layers.seek_neighbours(layers.forest.cover(std::move(peers)));
    }
    layers.resilience->forest_changed();
}

Connections& Stack::connections() {
    return layers_->connections;
}

std::string Stack::own_addresses() const {
    return layers_->bml->own_addresses();
}

void Stack::open_to_other_hosts() {
    SHUNT_ASSERT(engine.held());
    layers_->bml->open_to_other_hosts();
}

void Stack::expect_departures(std::span<const int> peers) {
    SHUNT_ASSERT(engine.held());
    for (const int peer : peers) {
        layers_->parting_peers.insert(peer);
        layers_->bml->expect_departure(peer);
        layers_->job.announce_parting(peer);
    }
    layers_->resilience->forest_changed();
}

void Stack::forget(std::span<const int> peers) {
    SHUNT_ASSERT(engine.held());
    if (peers.empty()) return;
    Layers& layers = *layers_;
    const Layers::Finishing finishing(layers);
    const Nanos deadline = monotonic_now() + time_to_part;
    const auto is_done = [&](int peer) { return layers.has_left(peer) || layers.pml->is_drained_to(peer); };
    if (!std::ranges::all_of(peers, is_done)) engine.call_at(deadline, [] { engine.wake(); });
    engine.wait_until([&] { return std::ranges::all_of(peers, is_done) || monotonic_now() >= deadline; });
    for (const int peer : peers) {
        layers.resilience->forget(peer);
        layers.pml->forget(peer);
        layers.job.remove_contact(peer);
        layers.parting_peers.erase(peer);
        layers.departures.erase(peer);
    }
}

bool Stack::drain() {
    SHUNT_ASSERT(engine.held());
    const Layers::Finishing finishing(*layers_);
    layers_->await_delivery();
    return layers_->pml->peers_yet_to_pull().empty();
}

// Peers may still need us during the barrier: for an acknowledgement, a new lane, or a message that they pull late.
void Stack::finish(bool communicators_remain) {
    SHUNT_ASSERT(engine.held());
    io::wait_for_background_accesses();
    Layers& layers = *layers_;
    if (layers.peers_may_leave && layers.forest.trees().empty()) return; // nobody was met since the last time
    const Layers::Finishing finishing(layers);
    if (!layers.job.is_on_one_host()) layers.address_search->await_launcher();
    layers.await_delivery();
    const bool all_must_arrive = layers.needs_every_rank();
    layers.peers_may_leave = true;
    layers.bml->expect_departures();

    const Nanos give_up_time = layers.pml_settings.outage_timeout + give_up_margin;
    if (layers.pml->has_lost_a_peer() && layers.departures.empty()) {
        engine.call_at(monotonic_now() + give_up_time, [&layers] {
            if (layers.exit_barriers.empty()) return;
            layers.job.end_because(
                "other ranks have not finished, and may be waiting for this one, which had to give up on a peer");
        });
    }
    layers.pass_barriers({layers.job, *layers.bml, *layers.pml, give_up_time, all_must_arrive});
    if (communicators_remain)
        layers.forest.end_world();
    else
        layers.forest.clear();
    if (communicators_remain) layers.resilience->forest_changed();
}

} // namespace shunt::mpi
