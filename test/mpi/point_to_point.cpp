#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "test/mpi/harness.hpp"

namespace shunt::test {
namespace {

const auto world = MPI_COMM_WORLD;
constexpr int sizes[] = {0, 1, 300, 5000, 70000};

bool mentions(int error_code, const std::string& text) {
    return error_string(error_code).find(text) != std::string::npos;
}

// Every second int of `count`.
MPI_Datatype every_other(int count) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    OK(MPI_Type_vector(count, 1, 2, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    return type;
}

TEST_CASE("each mode of send delivers each size, with its envelope", "[point_to_point]") {
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    for (const int size : sizes) {
        const std::vector<int> sent = pattern(size, rank_in()), expected = pattern(size, previous_rank());
        const auto check = [&](const std::function<void(int tag)>& send) {
            std::vector<int> received(size + 1, -1);
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Status status{};
            OK(MPI_Irecv(received.data(), size + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &request));
            OK(MPI_Barrier(world)); // for the ready mode
            send(size + 3);
            OK(MPI_Wait(&request, &status));
            REQUIRE((status.MPI_SOURCE == previous_rank() && status.MPI_TAG == size + 3 && count_of(status) == size));
            REQUIRE(received.back() == -1);
            received.pop_back();
            REQUIRE((received == expected && request == MPI_REQUEST_NULL));
        };
        for (const auto send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend})
            check([&](int tag) { OK(send(sent.data(), size, MPI_INT, next_rank(), tag, world)); });
        for (const auto send : {MPI_Isend_c, MPI_Issend_c, MPI_Irsend_c, MPI_Ibsend_c})
            check([&](int tag) {
                MPI_Request request = MPI_REQUEST_NULL;
                OK(send(sent.data(), size, MPI_INT, next_rank(), tag, world, &request));
                OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
            });
    }
    void* address = nullptr;
    int size = -1;
    OK(MPI_Buffer_detach(&address, &size));
    REQUIRE(address == MPI_BUFFER_AUTOMATIC);
}

TEST_CASE("messages of mixed sizes do not overtake, but tags select", "[point_to_point]") {
    constexpr int messages = 60;
    const std::vector<int> data = pattern(20000, 1);
    const auto length = [](int i) { return i % 7 == 0 ? 19000 + i : i; };
    std::vector<MPI_Request> requests(messages);
    for (int i = 0; i < messages; ++i)
        OK(MPI_Isend(data.data(), length(i), MPI_INT, next_rank(), i % 2, world, &requests[i]));
    std::vector<int> room(data.size());
    for (const int tag : {1, MPI_ANY_TAG}) {
        for (int i = tag == 1; i < messages; i += 2) {
            MPI_Status status{};
            OK(MPI_Recv(room.data(), 20000, MPI_INT, previous_rank(), tag, world, &status));
            REQUIRE(count_of(status) == length(i));
        }
    }
    OK(MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE));
}

TEST_CASE("a synchronous send waits for its receive", "[point_to_point]") {
    int sent = 5, received = 0, done = 1;
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Issend(&sent, 1, MPI_INT, next_rank(), 0, world, &request));
    OK(MPI_Probe(previous_rank(), 0, world, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(world));
    OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    REQUIRE(!done);
    OK(MPI_Barrier(world));
    OK(MPI_Recv(&received, 1, MPI_INT, previous_rank(), 0, world, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    REQUIRE(received == 5);
}

TEST_CASE("send-receive shifts data round a ring", "[point_to_point]") {
    const int next = next_rank(), previous = previous_rank();
    for (const int size : sizes) {
        const std::vector<int> own = pattern(size, rank_in()), theirs = pattern(size, previous);
        std::vector<int> first(size), second(size);
        MPI_Status status{};
        MPI_Request request = MPI_REQUEST_NULL;
        OK(MPI_Sendrecv(own.data(), size, MPI_INT, next, 1, first.data(), size, MPI_INT, previous, 1, world, &status));
        REQUIRE((first == theirs && status.MPI_SOURCE == previous && count_of(status) == size));
        OK(MPI_Sendrecv_replace(first.data(), size, MPI_INT, previous, 2, next, 2, world, &status));
        REQUIRE((first == own && status.MPI_TAG == 2));
        OK(MPI_Isendrecv(own.data(), size, MPI_INT, next, 3, second.data(), size, MPI_INT, previous, 3, world,
                         &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        REQUIRE((second == theirs));
        OK(MPI_Isendrecv_replace(second.data(), size, MPI_INT, previous, 4, next, 4, world, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        REQUIRE((second == own));
    }
}

// On one host these go in many pieces through a ring, or, past a limit, straight from one process to the other.
TEST_CASE("long messages cross, scattered on either side or neither", "[point_to_point]") {
    const int next = next_rank(), previous = previous_rank();
    for (const int count : {16385, 300001, (1 << 20) + 1}) {
        if (count > 300001 && size_of() != 2) continue;
        MPI_Datatype scattered = every_other(count);
        const std::vector<int> own = pattern(count, rank_in()), theirs = pattern(count, previous);
        std::vector<int> dense(count), sparse(2 * count, -1), expected(2 * count, -1);
        for (int i = 0; i < count; ++i) expected[2 * i] = theirs[i];
        OK(MPI_Sendrecv(own.data(), count, MPI_INT, next, 1, dense.data(), count, MPI_INT, previous, 1, world,
                        MPI_STATUS_IGNORE));
        REQUIRE((dense == theirs));
        OK(MPI_Sendrecv(own.data(), count, MPI_INT, next, 2, sparse.data(), 1, scattered, previous, 2, world,
                        MPI_STATUS_IGNORE));
        REQUIRE((sparse == expected));
        OK(MPI_Sendrecv(sparse.data(), 1, scattered, previous, 3, dense.data(), count, MPI_INT, next, 3, world,
                        MPI_STATUS_IGNORE));
        REQUIRE((dense == own));
        OK(MPI_Type_free(&scattered));
    }
}

TEST_CASE("a transfer outlives its freed datatype and communicator", "[point_to_point]") {
    constexpr int count = 30000;
    MPI_Comm comm = MPI_COMM_NULL;
    OK(MPI_Comm_dup(world, &comm));
    MPI_Datatype type = every_other(count);
    const std::vector<int> sent = pattern(2 * count, rank_in());
    std::vector<int> received(2 * count, -1), expected = pattern(2 * count, previous_rank());
    for (int i = 0; i < count; ++i) expected[2 * i + 1] = -1;
    MPI_Request requests[2];
    OK(MPI_Irecv(received.data(), 1, type, previous_rank(), 0, comm, &requests[0]));
    OK(MPI_Isend(sent.data(), 1, type, next_rank(), 0, comm, &requests[1]));
    OK(MPI_Type_free(&type));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    REQUIRE((received == expected));
}

TEST_CASE("MPI_PROC_NULL completes at once, with an empty message", "[point_to_point]") {
    int value = 7, found = 0;
    MPI_Status statuses[4]{};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    OK(MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, world));
    OK(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, world, &statuses[0]));
    OK(MPI_Iprobe(MPI_PROC_NULL, 0, world, &found, &statuses[1]));
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, world, &request));
    OK(MPI_Wait(&request, &statuses[2]));
    OK(MPI_Mprobe(MPI_PROC_NULL, 0, world, &message, MPI_STATUS_IGNORE));
    REQUIRE(message == MPI_MESSAGE_NO_PROC);
    OK(MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[3]));
    REQUIRE((found && value == 7 && message == MPI_MESSAGE_NULL));
    for (const MPI_Status& status : statuses)
        REQUIRE((status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && count_of(status) == 0));
}

TEST_CASE("a probe sees a message, and a matched probe takes it", "[point_to_point]") {
    const std::vector<int> small = pattern(3, 1), large = pattern(50000, 2);
    MPI_Request requests[3];
    OK(MPI_Isend(large.data(), 50000, MPI_INT, next_rank(), 8, world, &requests[0]));
    OK(MPI_Isend(small.data(), 3, MPI_INT, next_rank(), 8, world, &requests[1]));

    MPI_Status status{};
    MPI_Message first = MPI_MESSAGE_NULL, second = MPI_MESSAGE_NULL;
    int found = 0;
    OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status));
    REQUIRE((status.MPI_SOURCE == previous_rank() && status.MPI_TAG == 8 && count_of(status) == 50000));
    OK(MPI_Mprobe(previous_rank(), 8, world, &first, &status));
    while (!found) OK(MPI_Improbe(MPI_ANY_SOURCE, 8, world, &found, &second, &status));
    REQUIRE(count_of(status) == 3);
    OK(MPI_Iprobe(MPI_ANY_SOURCE, 8, world, &found, &status));
    REQUIRE(!found);

    std::vector<int> got_small(3), got_large(50000);
    OK(MPI_Mrecv(got_small.data(), 3, MPI_INT, &second, &status));
    OK(MPI_Imrecv(got_large.data(), 50000, MPI_INT, &first, &requests[2]));
    OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    REQUIRE((got_small == small && got_large == large && first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL));
}

TEST_CASE("a buffered send copies its data, and a flush waits for it", "[point_to_point]") {
    constexpr int count = 100000, bytes = count * sizeof(int) + MPI_BSEND_OVERHEAD;
    MPI_Comm comm = MPI_COMM_NULL;
    OK(MPI_Comm_dup(world, &comm));
    std::vector<char> space(bytes);
    OK(MPI_Comm_attach_buffer(comm, space.data(), bytes));
    for (int round = 0; round < 3; ++round) {
        std::vector<int> data = pattern(count, rank_in() + round);
        MPI_Request flush = MPI_REQUEST_NULL;
        OK(MPI_Bsend(data.data(), count, MPI_INT, next_rank(), 0, comm));
        data.assign(count, 0);
        OK(MPI_Comm_iflush_buffer(comm, &flush));
        OK(MPI_Recv(data.data(), count, MPI_INT, previous_rank(), 0, comm, MPI_STATUS_IGNORE));
        OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
        REQUIRE((data == pattern(count, previous_rank() + round)));
    }
    const std::vector<int> too_much(2 * count);
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(too_much.data(), 2 * count, MPI_INT, next_rank(), 0, comm));
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(too_much.data(), count, MPI_INT, next_rank(), 0, world));
    void* address = nullptr;
    MPI_Count size = 0;
    OK(MPI_Comm_flush_buffer(comm));
    OK(MPI_Comm_detach_buffer_c(comm, &address, &size));
    REQUIRE((address == space.data() && size == bytes));
    OK(MPI_Comm_free(&comm));
}

TEST_CASE("partitions arrive however the two sides divide them", "[point_to_point]") {
    constexpr int count = 24000;
    for (const auto& [sender_parts, receiver_parts] : {std::pair{1, 1}, {8, 8}, {6, 4}, {2, 12}}) {
        std::vector<int> sent(count), received(count);
        MPI_Request requests[2];
        OK(MPI_Precv_init(received.data(), receiver_parts, count / receiver_parts, MPI_INT, previous_rank(), 1, world,
                          MPI_INFO_NULL, &requests[0]));
        OK(MPI_Psend_init(sent.data(), sender_parts, count / sender_parts, MPI_INT, next_rank(), 1, world,
                          MPI_INFO_NULL, &requests[1]));
        for (int round = 0; round < 3; ++round) {
            const std::vector<int> own = pattern(count, rank_in() + round),
                                   theirs = pattern(count, previous_rank() + round);
            OK(MPI_Startall(2, requests));
            std::copy(own.begin(), own.end(), sent.begin());
            const int last = sender_parts - 1;
            OK(MPI_Pready_list(1, &last, requests[1]));
            if (last > 1) OK(MPI_Pready_range(1, last - 1, requests[1]));
            if (last > 0) OK(MPI_Pready(0, requests[1]));
            for (int arrived = 0; !arrived;) OK(MPI_Parrived(requests[0], receiver_parts - 1, &arrived));
            REQUIRE(received.back() == theirs.back());
            OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
            REQUIRE((received == theirs));
        }
        for (MPI_Request& request : requests) OK(MPI_Request_free(&request));
    }
}

TEST_CASE("a partition arrives alone, even if it ends inside an element", "[point_to_point][shunt]") {
    MPI_Datatype three = every_other(3); // 3 ints over an extent of 5
    const std::vector<int> sent = {1, 2, 3, 4, 5, 6};
    std::vector<int> received(10);
    MPI_Request requests[2];
    OK(MPI_Precv_init_c(received.data(), 2, 1, three, previous_rank(), 1, world, MPI_INFO_NULL, &requests[0]));
    OK(MPI_Psend_init_c(sent.data(), 3, 2, MPI_INT, next_rank(), 1, world, MPI_INFO_NULL, &requests[1]));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, requests[1]));
    OK(MPI_Startall(2, requests));
    OK(MPI_Pready_range(1, 2, requests[1]));
    FAILS(MPI_ERR_ARG, MPI_Pready(1, requests[1]));
    FAILS(MPI_ERR_ARG, MPI_Pready(3, requests[1]));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, requests[0]));
    int arrived = 0;
    while (!arrived) OK(MPI_Parrived(requests[0], 1, &arrived));
    OK(MPI_Parrived(requests[0], 0, &arrived));
    REQUIRE((!arrived && received[5] == 4 && received[9] == 6));
    OK(MPI_Barrier(world));
    OK(MPI_Pready(0, requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    REQUIRE((received == std::vector{1, 0, 2, 0, 3, 4, 0, 5, 0, 6}));
    for (MPI_Request& request : requests) OK(MPI_Request_free(&request));
    OK(MPI_Type_free(&three));
}

TEST_CASE("partitioned requests pair up in order, even one freed unused", "[point_to_point][shunt]") {
    int sent[3] = {10, 11, 12}, received[3] = {};
    MPI_Request sends[3], receives[3];
    for (int i = 0; i < 3; ++i)
        OK(MPI_Precv_init(&received[i], 1, 1, MPI_INT, previous_rank(), 0, world, MPI_INFO_NULL, &receives[i]));
    OK(MPI_Request_free(&receives[0]));
    OK(MPI_Barrier(world));
    for (int i = 0; i < 3; ++i)
        OK(MPI_Psend_init(&sent[i], 1, 1, MPI_INT, next_rank(), 0, world, MPI_INFO_NULL, &sends[i]));
    OK(MPI_Request_free(&sends[0]));
    OK(MPI_Startall(2, receives + 1));
    OK(MPI_Startall(2, sends + 1));
    for (const int i : {2, 1}) OK(MPI_Pready(0, sends[i]));
    OK(MPI_Waitall(3, receives, MPI_STATUSES_IGNORE));
    OK(MPI_Waitall(3, sends, MPI_STATUSES_IGNORE));
    REQUIRE((received[0] == 0 && received[1] == 11 && received[2] == 12));
    for (const int i : {1, 2})
        for (MPI_Request* request : {&sends[i], &receives[i]}) OK(MPI_Request_free(request));
}

TEST_CASE("truncation is an error that gives both sizes, the source and the tag", "[point_to_point][shunt]") {
    for (const int size : {10, 100000}) {
        const std::vector<int> sent = pattern(size, 0);
        std::vector<int> room(5, -1);
        FAILS(MPI_ERR_TRUNCATE, MPI_Sendrecv(sent.data(), size, MPI_INT, next_rank(), 42, room.data(), 4, MPI_INT,
                                             MPI_ANY_SOURCE, 42, world, MPI_STATUS_IGNORE));
        REQUIRE(room[4] == -1);
        REQUIRE(mentions(MPI_ERR_TRUNCATE, "MPI_Sendrecv: a message of " + std::to_string(4 * size) +
                                               " bytes from rank " + std::to_string(previous_rank()) +
                                               " with tag 42 on MPI_COMM_WORLD does not fit the buffer of 16 bytes"));
        OK(MPI_Barrier(world));
    }
}

TEST_CASE("bad arguments to a send or a receive get the standard's classes", "[point_to_point]") {
    int value = 0;
    MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
    OK(MPI_Type_contiguous(1, MPI_INT, &uncommitted));
    FAILS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, size_of(), 0, world));
    FAILS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world));
    FAILS(MPI_ERR_RANK, MPI_Recv(&value, 1, MPI_INT, -77, 0, world, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_TAG, MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world));
    FAILS(MPI_ERR_TAG, MPI_Probe(0, -5, world, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_COUNT, MPI_Send(&value, -1, MPI_INT, 0, 0, world));
    FAILS(MPI_ERR_TYPE, MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world));
    FAILS(MPI_ERR_TYPE, MPI_Send(&value, 1, uncommitted, 0, 0, world));
    FAILS(MPI_ERR_BUFFER, MPI_Send(nullptr, 1, MPI_INT, 0, 0, world));
    FAILS(MPI_ERR_COMM, MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    FAILS(MPI_ERR_ARG, MPI_Isend(&value, 1, MPI_INT, 0, 0, world, nullptr));
    OK(MPI_Type_free(&uncommitted));
}

TEST_CASE("special addresses and absurd counts are refused", "[point_to_point][shunt]") {
    int value = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    FAILS(MPI_ERR_BUFFER, MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world));
    FAILS(MPI_ERR_COUNT, MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, world));
    FAILS(MPI_ERR_REQUEST, MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_RANK, MPI_Ssend(&value, 1, MPI_INT, 99, 0, world));
    REQUIRE(mentions(MPI_ERR_RANK, "MPI_Ssend: there is no rank 99: MPI_COMM_WORLD has ranks 0 to"));
}

// Gigabytes of addresses over a few megabytes of memory: one piece again and again, then a last piece of its own.
class RepeatedMemory {
public:
    static constexpr std::size_t piece = 4 << 20, pieces = 513;

    RepeatedMemory() {
        const int file = memfd_create("repeated", 0);
        REQUIRE(ftruncate(file, piece) == 0);
        base = static_cast<char*>(
            mmap(nullptr, piece * pieces, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
        REQUIRE(base != MAP_FAILED);
        for (std::size_t i = 0; i + 1 < pieces; ++i)
            if (mmap(base + i * piece, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
                FAIL("mmap");
        close(file);
    }
    ~RepeatedMemory() { munmap(base, piece * pieces); }

    char* last_piece() const { return base + piece * (pieces - 1); }
    char* base;
};

TEST_CASE("a message may be over 2 GiB", "[point_to_point][once]") {
    if (size_of() < 2 || rank_in() > 1) return;
    constexpr std::size_t piece = RepeatedMemory::piece, ints = piece / sizeof(int);
    constexpr MPI_Count bytes = piece * RepeatedMemory::pieces;
    static_assert(bytes > INT_MAX);
    const RepeatedMemory memory;
    const std::vector<int> body = pattern(ints, 1), tail = pattern(ints, 2);
    if (rank_in() == 0) {
        std::memcpy(memory.base, body.data(), piece);
        std::memcpy(memory.last_piece(), tail.data(), piece);
        OK(MPI_Send_c(memory.base, bytes, MPI_BYTE, 1, 0, world));
        return;
    }
    MPI_Status status{};
    MPI_Count received = 0;
    OK(MPI_Recv_c(memory.base, bytes, MPI_BYTE, 0, 0, world, &status));
    OK(MPI_Get_count_c(&status, MPI_BYTE, &received));
    REQUIRE((received == bytes && count_of(status, MPI_BYTE) == MPI_UNDEFINED));
    REQUIRE(std::memcmp(memory.base, body.data(), piece) == 0);
    REQUIRE(std::memcmp(memory.last_piece(), tail.data(), piece) == 0);
}

} // namespace
} // namespace shunt::test
