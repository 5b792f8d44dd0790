// One collective with checked results, to run while point-to-point messages are in flight.
#pragma once

#include "checked_plan.hpp"

namespace checked {

class Collective {
public:
    Collective(const Options& options, int rank, int ranks) : rank_(rank), ranks_(ranks) {
        Random random{options.seed, current_round};
        kind_ = static_cast<Kind>(random.below(4));
        root_ = static_cast<int>(random.below(ranks));
        salt_ = static_cast<unsigned>(random.next());
        const bool has_parts = kind_ == Kind::allgather || kind_ == Kind::alltoall;
        count_ = static_cast<int>(draw_length(options, random, 12) / sizeof(unsigned) / (has_parts ? ranks : 1));
        input_.resize(static_cast<std::size_t>(count_) * (kind_ == Kind::alltoall ? ranks : 1));
        output_.resize(static_cast<std::size_t>(count_) * (has_parts ? ranks : 1));
        for (std::size_t i = 0; i < input_.size(); ++i) input_[i] = value(rank, i);
        if (kind_ == Kind::broadcast && rank == root_) output_ = input_;
        random.one_in(2) ? run() : start();
    }

    void finish() {
        if (request_ != MPI_REQUEST_NULL) MPI_Wait(&request_, MPI_STATUS_IGNORE);
        static const char* const names[] = {"a broadcast", "an allreduce", "an allgather", "an alltoall"};
        for (std::size_t i = 0; i < output_.size(); ++i) {
            if (output_[i] == expected(i)) continue;
            fail("element %zu of %zu after %s is %u, not %u", i, output_.size(), names[static_cast<int>(kind_)],
                 output_[i], expected(i));
        }
    }

private:
    enum class Kind { broadcast, allreduce, allgather, alltoall };

    // Linear in the rank, so that the sum over all ranks has a closed form.
    unsigned value(std::size_t rank, std::size_t i) const {
        return (static_cast<unsigned>(i) * 2654435761U + salt_) * static_cast<unsigned>(rank + 1);
    }

    unsigned expected(std::size_t i) const {
        const std::size_t count = count_;
        switch (kind_) {
        case Kind::broadcast: return value(root_, i);
        case Kind::allreduce: return value(0, i) * static_cast<unsigned>(ranks_ * (ranks_ + 1) / 2);
        case Kind::allgather: return value(i / count, i % count);
        default: return value(i / count, rank_ * count + i % count);
        }
    }

    int run() {
        unsigned *in = input_.data(), *out = output_.data();
        switch (kind_) {
        case Kind::broadcast: return MPI_Bcast(out, count_, MPI_UNSIGNED, root_, MPI_COMM_WORLD);
        case Kind::allreduce: return MPI_Allreduce(in, out, count_, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
        case Kind::allgather: return MPI_Allgather(in, count_, MPI_UNSIGNED, out, count_, MPI_UNSIGNED, MPI_COMM_WORLD);
        default: return MPI_Alltoall(in, count_, MPI_UNSIGNED, out, count_, MPI_UNSIGNED, MPI_COMM_WORLD);
        }
    }

    int start() {
        unsigned *in = input_.data(), *out = output_.data();
        switch (kind_) {
        case Kind::broadcast: return MPI_Ibcast(out, count_, MPI_UNSIGNED, root_, MPI_COMM_WORLD, &request_);
        case Kind::allreduce: return MPI_Iallreduce(in, out, count_, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD, &request_);
        case Kind::allgather:
            return MPI_Iallgather(in, count_, MPI_UNSIGNED, out, count_, MPI_UNSIGNED, MPI_COMM_WORLD, &request_);
        default: return MPI_Ialltoall(in, count_, MPI_UNSIGNED, out, count_, MPI_UNSIGNED, MPI_COMM_WORLD, &request_);
        }
    }

    int rank_;
    int ranks_;
    Kind kind_;
    int root_;
    unsigned salt_;
    int count_;
    std::vector<unsigned> input_;
    std::vector<unsigned> output_;
    MPI_Request request_ = MPI_REQUEST_NULL;
};

} // namespace checked
