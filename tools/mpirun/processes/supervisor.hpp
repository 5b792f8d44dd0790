// A keeper's watch over the processes of its job. coordinator.hpp shows the processes of mpirun.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "framework/util/clock.hpp"
#include "framework/util/descriptor.hpp"
#include "tools/mpirun/options/options.hpp"

namespace shunt::launch {

enum class Children : std::uint8_t {
    ranks, // in the supervisor's own session, so that a signal to mpirun's process group reaches them once, through it
    launcher // stays with the terminal, at which it may ask for a password. It needs time to end its own ranks
};

// What the coordinator tells a keeper over its lifeline.
struct Notice {
    enum class Kind : std::uint8_t {
        end,   // a connected job has failed, or the parent has given up on this one
        death, // of a rank of a connected job, which goes on
    };
    Kind kind;
    int rank = 0;
    char job[256] = {};
};

// The signals that mpirun's processes block, and read from a signalfd.
sigset_t handled_signals();
// The terminal sends such a signal to its whole foreground group, and a launcher takes a second one for impatience.
bool is_from_the_keyboard(int signal, int code);

// The supervisor's watch over its children and all their descendants: it forwards signals, enforces the timeout, and
// returns only when no process is left.
class Supervisor {
public:
    Supervisor(Children children, const Options& options, Descriptor lifeline);
    virtual ~Supervisor() = default;

    // Returns the job's exit status.
    int watch();
    // Waits until the descriptor is readable, unless the user loses patience.
    void await(int descriptor);

protected:
    struct Exit {
        int child; // in order of adoption
        int wait_status;
    };

    void adopt(pid_t child);
    // Only the first failure counts.
    void fail(int status, const std::string& message);
    // Signals the children, and kills what is left after the delay.
    void end_job(int signal);
    // Has the job fail and end if it still runs after this long. The earliest limit counts.
    void limit_time(Nanos span, int status, std::string message);
    bool ending() const { return ending_; }
    int status() const { return status_; }

    // The supervisor also wakes when this is readable.
    virtual int news_descriptor() const = 0;
    // Called each time that the supervisor wakes.
    virtual void handle_exits(const std::vector<Exit>& exits) = 0;
    virtual void say(const std::string& message) = 0;
    virtual void handle_notice(const Notice& /*notice*/) {}

private:
    bool reap(std::vector<Exit>& exits);
    bool wait(int descriptor, Nanos deadline);
    void take_signals();
    void read_lifeline();
    void signal_children(int signal);
    void signal_strays(int signal) const;
    void act_on_time();

    bool keeps_ranks_;
    Descriptor lifeline_; // closes when the coordinator dies
    Descriptor signals_;
    std::vector<pid_t> children_; // 0 once reaped
    int running_ = 0;
    int status_ = 0;
    bool failed_ = false;
    bool ending_ = false;
    bool interrupted_ = false;
    bool strays_told_ = false;
    Nanos kill_delay_;
    Nanos timeout_at_ = never;
    int timeout_status_ = 0;
    std::string timeout_message_;
    Nanos kill_at_ = never;
    Nanos tell_strays_at_ = never;
};

} // namespace shunt::launch
