#include "tools/mpirun/processes/output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "framework/util/diagnostics.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

constexpr std::size_t longest_line = 4 << 20; // longer ones may be split by other ranks' output
constexpr std::size_t stdio_block = 1024;     // every usual buffer size is a multiple of this

// A piece that ends where a buffer would is almost surely not all of its line. Any other may be a prompt.
Nanos patience_for(std::size_t length_read) {
    return length_read % stdio_block == 0 ? 5 * second : 200 * millisecond;
}

// Such as "Mon Jan  4 09:30:00 2027".
std::string time_of_day() {
    const std::time_t now = std::time(nullptr);
    std::tm fields{};
    char text[64];
    return {text, std::strftime(text, sizeof text, "%a %b %e %H:%M:%S %Y", localtime_r(&now, &fields))};
}

// Returns 0 or an errno value.
int write_all(int destination, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(destination, bytes.data(), bytes.size());
        if (written >= 0) {
            bytes.remove_prefix(static_cast<std::size_t>(written));
        } else if (errno == EAGAIN) {
            pollfd room{destination, POLLOUT, 0};
            poll(&room, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

} // namespace

Pipe Pipe::make() {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        throw Error(Status::no_resources, "cannot make a pipe: " + error_text(errno) +
                                              ". mpirun needs three descriptors for each rank; raise ulimit -n");
    }
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Forwarder::Forwarder() : messages_(Pipe::make()), finished_(Pipe::make()) {
    fcntl(messages_.writer.get(), F_SETFL, O_NONBLOCK);
}

Descriptor Forwarder::open(Route route) {
    Pipe pipe = Pipe::make();
    fcntl(pipe.reader.get(), F_SETFL, O_NONBLOCK);
    streams_.push_back({std::move(pipe.reader), std::move(route)});
    return std::move(pipe.writer);
}

void Forwarder::start() {
    std::thread([this] { run(); }).detach(); // it may be stuck in a write when the process has to end
}

void Forwarder::say(const std::string& text) {
    const std::string line = "shunt: mpirun: " + text + '\n';
    [[maybe_unused]] const ssize_t written = ::write(messages_.writer.get(), line.data(), line.size());
}

void Forwarder::flush() {
    const std::lock_guard lock(mutex_);
    drain();
    for (Stream& stream : streams_) pass_on(stream, stream.held.size());
}

void Forwarder::finish(Nanos patience) {
    end_at_ = monotonic_now() + patience;
    messages_.writer.reset();
}

void Forwarder::run() {
    std::vector<pollfd> watched;
    std::unique_lock lock(mutex_);
    for (bool running = true; running || (has_open_stream() && monotonic_now() < end_at_);) {
        watched.clear();
        for (const Stream& stream : streams_) watched.push_back({stream.source.get(), POLLIN, 0});
        watched.push_back({running ? messages_.reader.get() : -1, POLLIN, 0});
        const int wait = milliseconds_to_wait(running ? never : end_at_.load());
        lock.unlock();
        poll(watched.data(), watched.size(), wait);
        lock.lock();

        const Nanos now = monotonic_now();
        for (std::size_t index = 0; index < streams_.size(); ++index) {
            Stream& stream = streams_[index];
            if (watched[index].revents != 0)
                read_from(stream);
            else if (stream.held_until <= now && read_from(stream) == 0)
                pass_on(stream, stream.held.size());
        }
        if (watched.back().revents != 0) running = pass_on_messages();
    }
    for (Stream& stream : streams_) pass_on(stream, stream.held.size());
    lock.unlock();
    finished_.writer.reset();
}

bool Forwarder::has_open_stream() const {
    return std::ranges::any_of(streams_, [](const Stream& stream) { return static_cast<bool>(stream.source); });
}

int Forwarder::milliseconds_to_wait(Nanos deadline) const {
    Nanos soonest = deadline;
    for (const Stream& stream : streams_) soonest = std::min(soonest, stream.held_until);
    return soonest == never ? -1 : static_cast<int>(std::max<Nanos>(0, (soonest - monotonic_now()) / millisecond + 1));
}

std::size_t Forwarder::read_from(Stream& stream) {
    if (!stream.source) return 0;
    const ssize_t length = ::read(stream.source.get(), block_.data(), block_.size());
    if (length < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    if (length <= 0) {
        stream.source.reset();
        pass_on(stream, stream.held.size());
        return 0;
    }
    const std::string_view bytes(block_.data(), static_cast<std::size_t>(length));
    stream.held += bytes;
    if (const std::size_t end = bytes.rfind('\n'); end != std::string_view::npos) {
        pass_on(stream, stream.held.size() - bytes.size() + end + 1);
    }
    if (stream.held.size() >= longest_line) pass_on(stream, stream.held.size());
    if (!stream.held.empty()) {
        // A rank that prints a dot now and then must not put its own deadline off for ever.
        const Nanos deadline = monotonic_now() + patience_for(bytes.size());
        stream.held_until = bytes.size() < stdio_block ? std::min(stream.held_until, deadline) : deadline;
    }
    return bytes.size();
}

// Only what is in the pipes now: a rank may never stop writing.
void Forwarder::drain() {
    for (Stream& stream : streams_) {
        int waiting = 0;
        if (!stream.source || ioctl(stream.source.get(), FIONREAD, &waiting) != 0) continue;
        for (std::size_t length = 1; waiting >= 0 && length > 0; waiting -= static_cast<int>(length)) {
            length = read_from(stream);
        }
    }
}

void Forwarder::pass_on(Stream& stream, std::size_t length) {
    std::string_view bytes(stream.held.data(), length);
    std::string tagged;
    Route& route = stream.route;
    if (!route.tag.empty()) {
        const std::string tag = route.timestamp ? time_of_day() + route.tag : route.tag;
        for (const char byte : bytes) {
            if (!stream.in_line) tagged += tag;
            tagged += byte;
            stream.in_line = byte != '\n';
        }
        bytes = tagged;
    }
    if (route.file) write_to_file(route, bytes);
    if (route.destination >= 0) write_to(route.destination, bytes);
    stream.held.erase(0, length);
    stream.held_until = never;
}

void Forwarder::write_to(int destination, std::string_view bytes) {
    const int error = write_all(destination, bytes);
    if (error == 0) return;
    if (error != EPIPE && !lost_output_.exchange(true)) report("cannot write the output: " + error_text(error));
    // The ranks then get SIGPIPE, as they would have without mpirun in between.
    for (Stream& stream : streams_) {
        if (stream.route.destination == destination) stream.source.reset();
    }
}

void Forwarder::write_to_file(Route& route, std::string_view bytes) {
    const int error = write_all(route.file.get(), bytes);
    if (error == 0) return;
    if (!lost_output_.exchange(true)) report("cannot write the output to " + route.path + ": " + error_text(error));
    route.file.reset();
}

bool Forwarder::pass_on_messages() {
    char text[4096];
    const ssize_t length = ::read(messages_.reader.get(), text, sizeof text);
    drain();
    if (length > 0) write_to(STDERR_FILENO, {text, static_cast<std::size_t>(length)});
    return length != 0;
}

} // namespace shunt::launch
