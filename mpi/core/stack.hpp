#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mca/bml/counters.hpp"
#include "mca/pml/pml.hpp"
#include "runtime/job/launched_job.hpp"

namespace shunt::mpi {

class Connections;
namespace ft {
class Resilience;
}

// The BTLs, the BML and the PML of a running job, driven by the engine. It is also what decides that the job must end
// when the BML finds a peer dead, unless it survives deaths. Every call needs the engine's lock.
class Stack {
public:
    // Opens the selected BTLs, publishes their addresses and starts the engine. It waits for no other rank. Throws
    // Error.
    explicit Stack(LaunchedJob& job);
    // Stops the engine and closes the BTLs.
    ~Stack();

    pml::Pml& pml();
    ft::Resilience& resilience();
    bool survives_deaths() const;
    void set_membership(pml::Membership membership);
    std::vector<bml::DeviceCounters> counters() const;
    // If mpi_report is on, counts the calls from now until the first finish(). A second call does nothing.
    void begin_profile();

    // For MPI_Init: waits until every rank has called this. From then on no rank needs the launcher. Throws Error.
    void meet_whole_job();
    // For a communicator whose members may have no other in common: each of them calls this, and none waits.
    void meet(std::vector<int> peers);

    // For meeting processes of other jobs.
    Connections& connections();
    std::string own_addresses() const;
    // A job on one host need not listen to the network until this is called. It may change own_addresses().
    void open_to_other_hosts();
    // For leaving them. After the first call their going is no failure. The second waits briefly for them to
    // acknowledge what they were sent, and then closes their lanes and drops all record of them.
    void expect_departures(std::span<const int> peers);
    void forget(std::span<const int> peers);

    // Returns once everything sent has arrived, and all that this rank has met can say the same. Throws Error.
    // Sessions may go on afterwards, and then it is called again. It waits for those met since, and also for the same
    // ranks as before if `communicators_remain`.
    void finish(bool communicators_remain);
    // Waits only until everything sent has arrived. False if a long message still awaits its receive. Throws Error.
    bool drain();

private:
    struct Layers;
    std::unique_ptr<Layers> layers_;
};

} // namespace shunt::mpi
