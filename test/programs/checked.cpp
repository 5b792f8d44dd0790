// The checked program: seeded traffic between all ranks, with every byte, every envelope and the order checked.
// Plain MPI, so any library can run it. Unless asked for more, it makes only point-to-point calls.
//
// Rounds take five styles in turn. Each ends with a report from every rank to rank 0, and a verdict from rank 0, so no
// message of a later round can meet a wildcard of this one.
#include <unistd.h>

#include <optional>

#include "checked_collective.hpp"

namespace checked {
namespace {

enum ControlTag { report_tag, verdict_tag, barrier_tag };

// What one rank has received so far, and its longest wait between two completions.
struct Report {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    double stall = 0;
};

class Traffic {
public:
    Traffic(const Options& options, int rank, int ranks)
        : options_(options),
          rank_(rank),
          ranks_(ranks),
          random_{options.seed, static_cast<std::uint64_t>(rank)},
          reports_(rank == 0 ? ranks : 1) {
        barrier();
        last_event_ = MPI_Wtime();
    }

    void run_round() {
        begin_round();
        switch ((current_round + options_.seed) % 5) {
        case 0: posted_round(); break;
        case 1: unexpected_round(); break;
        case 2: wildcard_round(); break;
        case 3: probing_round(); break;
        default: blocking_round(); break;
        }
        complete_all();
        if (collective_) collective_->finish();
        collective_.reset();
        gather_reports();
    }

    // Rank 0's word on whether another round follows.
    bool share_verdict(bool go_on) {
        int verdict = go_on ? 1 : 0;
        if (rank_ != 0) MPI_Recv(&verdict, 1, MPI_INT, 0, verdict_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int peer = 1; rank_ == 0 && peer < ranks_; ++peer) {
            MPI_Send(&verdict, 1, MPI_INT, peer, verdict_tag, MPI_COMM_WORLD);
        }
        note_event();
        return verdict != 0;
    }

    // Frees the buffers of the round before last, which have had a whole round in which to be written late.
    void age_buffers() {
        for (const Buffer& buffer : older_) buffer.check_still_poisoned();
        older_.clear();
        older_.swap(retired_);
    }

    Report total() const {
        Report total;
        for (const Report& report : reports_) {
            total.messages += report.messages;
            total.bytes += report.bytes;
            total.stall = std::max(total.stall, report.stall);
        }
        return total;
    }

private:
    struct Operation {
        Message message;
        Buffer buffer;
        bool receives;
    };

    // Every receive is posted before any send starts.
    void posted_round() {
        post_receives(false);
        barrier();
        post_sends();
    }

    // Every send has started before any receive is posted.
    void unexpected_round() {
        post_sends();
        barrier();
        post_receives(true);
    }

    // Receives that take anything, several at a time. They match in the order of their posting.
    void wildcard_round() {
        post_sends();
        // Rank 0 cannot keep the reports of quicker ranks from its wildcards, so it expects them there.
        for (std::size_t left = incoming_count() + reports_due_; left > 0;) {
            const std::size_t window = std::min(left, random_.between(1, 4));
            std::vector<Buffer> buffers;
            std::vector<MPI_Request> requests(window);
            std::vector<MPI_Status> statuses(window);
            for (MPI_Request& request : requests) {
                Buffer& buffer = buffers.emplace_back(buffer_for_anything());
                if (window == 1) break;
                MPI_Irecv(buffer.data(), buffer.count(), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                          &request);
            }
            if (window == 1) {
                MPI_Recv(buffers[0].data(), buffers[0].count(), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                         statuses.data());
            } else {
                MPI_Waitall(static_cast<int>(window), requests.data(), statuses.data());
            }
            for (std::size_t i = 0; i < window; ++i) take_anything(std::move(buffers[i]), statuses[i]);
            left -= window;
        }
    }

    void probing_round() {
        post_sends();
        for (std::size_t left = incoming_count(); left > 0;) {
            MPI_Status status;
            int found = 0;
            if (random_.one_in(4)) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
            if (found == 0) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            if (status.MPI_TAG == report_tag && rank_ == 0) {
                receive_report(status.MPI_SOURCE);
                continue;
            }
            const Message message = next_from(status.MPI_SOURCE);
            check_envelope(message, status);
            receive(message);
            --left;
        }
    }

    // Pairs take turns. Every rank meets its partners in one common order, so no cycle of waits can form.
    void blocking_round() {
        start_collective();
        for (int turn = 0; turn < ranks_; ++turn) {
            const int peer = (turn - rank_ + ranks_) % ranks_;
            for (const Message& message : plan_messages(options_, ranks_, rank_, peer)) {
                if (peer == rank_) post_send(message);
                if (peer > rank_) send(message);
            }
            for (const Message& message : incoming_[peer]) receive(message);
            for (const Message& message : plan_messages(options_, ranks_, rank_, peer)) {
                if (peer < rank_) send(message);
            }
        }
    }

    void begin_round() {
        age_buffers();
        incoming_.clear();
        for (int peer = 0; peer < ranks_; ++peer) incoming_.push_back(plan_messages(options_, ranks_, peer, rank_));
        taken_.assign(ranks_, 0);
        reports_due_ = rank_ == 0 ? ranks_ - 1 : 0;
    }

    std::size_t incoming_count() const {
        std::size_t count = 0;
        for (const auto& messages : incoming_) count += messages.size();
        return count;
    }

    // The message that MPI's ordering says must come next from this source.
    Message next_from(int source) {
        if (source < 0 || source >= ranks_ || taken_[source] == incoming_[source].size()) {
            fail("a message came from rank %d, which had no more to send", source);
        }
        return incoming_[source][taken_[source]++];
    }

    Buffer buffer_for(const Message& message) {
        Shape shape;
        if (random_.one_in(2)) shape.misalignment = random_.below(16);
        if (options_.datatypes && random_.one_in(2)) {
            static constexpr std::size_t blocks[] = {1, 3, 8, 24, 100, 1000, 4096, 70001};
            shape.block = blocks[random_.between(message.length > 16384 ? 4 : 0, 7)];
            shape.gap = random_.between(1, 16);
        }
        return {message.length, shape};
    }

    Buffer buffer_for_anything() {
        std::size_t longest = sizeof(Report);
        for (const auto& messages : incoming_) {
            for (const Message& message : messages) longest = std::max(longest, message.length);
        }
        Buffer buffer(longest, {0, 0, random_.below(8)});
        for (const auto& messages : incoming_) {
            for (const Message& message : messages) buffer.guard_at(message.length);
        }
        return buffer;
    }

    void take_anything(Buffer buffer, const MPI_Status& status) {
        if (status.MPI_TAG == report_tag && rank_ == 0) {
            std::memcpy(static_cast<void*>(&reports_.at(status.MPI_SOURCE)), buffer.data(), sizeof(Report));
            --reports_due_;
            return;
        }
        finish({next_from(status.MPI_SOURCE), std::move(buffer), true}, status);
    }

    void send(const Message& message) {
        Buffer buffer = buffer_for(message);
        buffer.fill(message);
        buffer.with_type([&](MPI_Datatype type) {
            (message.synchronous ? MPI_Ssend : MPI_Send)(buffer.data(), buffer.count(), type, message.destination,
                                                         message.tag, MPI_COMM_WORLD);
        });
        finish({message, std::move(buffer), false}, {});
    }

    void receive(const Message& message) {
        Buffer buffer = buffer_for(message);
        MPI_Status status;
        buffer.with_type([&](MPI_Datatype type) {
            MPI_Recv(buffer.data(), buffer.count(), type, message.source, message.tag, MPI_COMM_WORLD, &status);
        });
        finish({message, std::move(buffer), true}, status);
    }

    void post_send(const Message& message) {
        Buffer& buffer = operations_.emplace_back(Operation{message, buffer_for(message), false}).buffer;
        buffer.fill(message);
        buffer.with_type([&](MPI_Datatype type) {
            (message.synchronous ? MPI_Issend : MPI_Isend)(buffer.data(), buffer.count(), type, message.destination,
                                                           message.tag, MPI_COMM_WORLD, &requests_.emplace_back());
        });
    }

    void post_sends() {
        for (int step = 1; step <= ranks_; ++step) {
            for (const Message& message : plan_messages(options_, ranks_, rank_, (rank_ + step) % ranks_)) {
                post_send(message);
            }
        }
        start_collective();
    }

    void start_collective() {
        if (options_.collectives) collective_.emplace(options_, rank_, ranks_);
    }

    // Each source's messages are asked for as they were sent, or tag by tag from the last, which MPI also allows.
    void post_receives(bool may_take_any_tag) {
        for (std::vector<Message> messages : incoming_) {
            const bool as_sent = random_.one_in(2);
            if (!as_sent) {
                std::sort(messages.begin(), messages.end(), [](const Message& a, const Message& b) {
                    return a.tag != b.tag ? a.tag > b.tag : a.index < b.index;
                });
            }
            for (const Message& message : messages) {
                const bool any_tag = as_sent && may_take_any_tag && random_.one_in(3);
                const bool any_source = !any_tag && random_.one_in(3);
                Buffer& buffer = operations_.emplace_back(Operation{message, buffer_for(message), true}).buffer;
                buffer.with_type([&](MPI_Datatype type) {
                    MPI_Irecv(buffer.data(), buffer.count(), type, any_source ? MPI_ANY_SOURCE : message.source,
                              any_tag ? MPI_ANY_TAG : message.tag, MPI_COMM_WORLD, &requests_.emplace_back());
                });
            }
        }
    }

    // One at a time, so that each buffer is poisoned the moment that MPI gives it back.
    void complete_all() {
        const int count = static_cast<int>(requests_.size());
        for (int left = count; left > 0; --left) {
            MPI_Status status;
            int index = 0, found = 0;
            if (random_.one_in(4)) MPI_Testany(count, requests_.data(), &index, &found, &status);
            if (found == 0) MPI_Waitany(count, requests_.data(), &index, &status);
            finish(std::move(operations_.at(index)), status);
        }
        requests_.clear();
        operations_.clear();
    }

    static void check_envelope(const Message& message, const MPI_Status& status) {
        int length = 0;
        MPI_Get_count(&status, MPI_BYTE, &length);
        if (status.MPI_SOURCE == message.source && status.MPI_TAG == message.tag &&
            static_cast<std::size_t>(length) == message.length) {
            return;
        }
        fail(
            "wrong message or order: got %d bytes with tag %d from rank %d; message %d from rank %d has %zu and tag %d",
            length, status.MPI_TAG, status.MPI_SOURCE, message.index, message.source, message.length, message.tag);
    }

    void finish(Operation operation, const MPI_Status& status) {
        if (operation.receives) {
            check_envelope(operation.message, status);
            reports_[0].messages += 1;
            reports_[0].bytes += operation.message.length;
        }
        operation.buffer.check_and_poison(operation.message, operation.receives ? "received" : "sent");
        retired_.push_back(std::move(operation.buffer));
        note_event();
    }

    void note_event() {
        const double now = MPI_Wtime();
        reports_[0].stall = std::max(reports_[0].stall, now - last_event_);
        last_event_ = now;
    }

    void barrier() const {
        for (int distance = 1; distance < ranks_; distance *= 2) {
            MPI_Request request;
            MPI_Isend(nullptr, 0, MPI_BYTE, (rank_ + distance) % ranks_, barrier_tag, MPI_COMM_WORLD, &request);
            MPI_Recv(nullptr, 0, MPI_BYTE, (rank_ - distance + ranks_) % ranks_, barrier_tag, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }

    void receive_report(int source) {
        Report report;
        MPI_Status status;
        MPI_Recv(&report, sizeof report, MPI_BYTE, source, report_tag, MPI_COMM_WORLD, &status);
        reports_.at(status.MPI_SOURCE) = report;
        --reports_due_;
        note_event();
    }

    void gather_reports() {
        if (rank_ != 0) MPI_Send(reports_.data(), sizeof(Report), MPI_BYTE, 0, report_tag, MPI_COMM_WORLD);
        while (reports_due_ > 0) receive_report(MPI_ANY_SOURCE);
    }

    const Options& options_;
    int rank_;
    int ranks_;
    Random random_;               // for choices that only this rank need know
    std::vector<Report> reports_; // this rank's own comes first
    std::size_t reports_due_ = 0;
    double last_event_ = 0;
    std::vector<std::vector<Message>> incoming_; // by source
    std::vector<std::size_t> taken_;
    std::vector<Operation> operations_;
    std::vector<MPI_Request> requests_;
    std::optional<Collective> collective_;
    std::vector<Buffer> retired_;
    std::vector<Buffer> older_;
};

// Rank 0's view of the run: it shows progress and decides when to stop.
class Conductor {
public:
    explicit Conductor(const Options& options) : options_(options) {}

    bool another_round() {
        const double now = MPI_Wtime();
        if (options_.progress && now >= next_line_) {
            std::printf("round %llu\n", static_cast<unsigned long long>(current_round));
            std::fflush(stdout);
            next_line_ = now + 0.05;
        }
        if (file_seen_ || current_round == options_.rounds) return false;
        file_seen_ = !options_.until.empty() && access(options_.until.c_str(), F_OK) == 0;
        return options_.seconds == 0 || now - start_ < options_.seconds;
    }

private:
    const Options& options_;
    double start_ = MPI_Wtime();
    double next_line_ = 0;
    bool file_seen_ = false;
};

Report run(const Options& options, int rank, int ranks) {
    Traffic traffic(options, rank, ranks);
    Conductor conductor(options);
    do {
        ++current_round;
        traffic.run_round();
    } while (traffic.share_verdict(rank == 0 && conductor.another_round()));
    traffic.age_buffers();
    traffic.age_buffers();
    return traffic.total();
}

} // namespace
} // namespace checked

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0, ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    checked::Options options;
    if (const char* wrong = checked::parse_options(argc, argv, options)) {
        if (rank == 0) std::fprintf(stderr, "checked: '%s' is unknown or has a bad value\n%s", wrong, checked::usage);
        MPI_Finalize();
        return 2;
    }
    const checked::Report total = checked::run(options, rank, ranks);
    MPI_Finalize();
    if (rank != 0) return 0;
    std::printf("checked: OK: %llu messages, %llu bytes, %llu rounds, longest stall %.0f ms\n",
                static_cast<unsigned long long>(total.messages), static_cast<unsigned long long>(total.bytes),
                static_cast<unsigned long long>(checked::current_round), total.stall * 1000);
}
