// What one rank may count on seeing of another's work on a file. These cases are easy for a local disk. nfs.sh runs
// them with the first and the last rank on different NFS clients, and each case first has a client cache what will go
// stale.
#include <algorithm>
#include <filesystem>
#include <sstream>

#include "test/mpi/io/scratch_file.hpp"
#include "test/mpi/type_model.hpp"

using namespace shunt::test;

namespace {

using Ints = std::vector<int>;
constexpr int record = 25; // ints: far less than a page
constexpr int records = 6; // of each rank

// Each in turn of those that MPI_TESTS_FOLDERS lists, separated by colons.
std::string each_folder() {
    static const std::vector<std::string> folders = [] {
        const char* const listed = std::getenv("MPI_TESTS_FOLDERS");
        std::istringstream list(listed ? listed : temporary_folder());
        std::vector<std::string> all;
        for (std::string folder; std::getline(list, folder, ':');) all.push_back(folder);
        return all;
    }();
    return GENERATE(from_range(folders));
}

bool is_first() {
    return rank_in() == 0;
}

bool is_last() {
    return rank_in() == size_of() - 1;
}

void barrier() {
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

// One rank does something while the others wait.
void turn_of(bool mine, const std::function<void()>& action) {
    barrier();
    if (mine) action();
    barrier();
}

void put(MPI_File file, MPI_Offset byte, const Ints& data) {
    OK(MPI_File_write_at(file, byte, data.data(), static_cast<int>(data.size()), MPI_INT, MPI_STATUS_IGNORE));
}

// All of a short file.
Ints read_all(MPI_File file) {
    Ints data(4096);
    MPI_Status status;
    OK(MPI_File_read_at(file, 0, data.data(), static_cast<int>(data.size()), MPI_INT, &status));
    data.resize(count_in(status, MPI_INT));
    return data;
}

// These three involve no other rank.
int try_open(const std::string& path, int amode) {
    MPI_File file = MPI_FILE_NULL;
    const int result = MPI_File_open(MPI_COMM_SELF, path.c_str(), amode, MPI_INFO_NULL, &file);
    return result == MPI_SUCCESS ? MPI_File_close(&file) : result;
}

void create(const std::string& path, const Ints& data) {
    put(OpenFile(path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, {}, MPI_COMM_SELF), 0, data);
}

Ints contents_of(const std::string& path) {
    return read_all(OpenFile(path, MPI_MODE_RDONLY, {}, MPI_COMM_SELF));
}

enum class Form {
    independent,
    opened_apart,
    nonblocking,
    collective,
    ordered,
    shared,
    strided,
    strided_in_background,
    strided_collective
};

void write_records(const OpenFile& file, Form form) {
    const Ints mine(records * record, rank_in() + 1);
    if (form >= Form::strided) {
        const Type one = made_by(MPI_Type_contiguous, record, MPI_INT);
        file.view(4 * record * rank_in(), MPI_INT, made_by(MPI_Type_create_resized, one, 0, 4 * record * size_of()));
        if (form == Form::strided_in_background) {
            OK(MPI_File_write_all_begin(file, mine.data(), records * record, MPI_INT));
            return OK(MPI_File_write_all_end(file, mine.data(), MPI_STATUS_IGNORE));
        }
        const auto write = form == Form::strided ? MPI_File_write : MPI_File_write_all;
        return OK(write(file, mine.data(), records * record, MPI_INT, MPI_STATUS_IGNORE));
    }
    for (int i = 0; i < records; ++i) {
        const MPI_Offset at = MPI_Offset{4} * record * (i * size_of() + rank_in());
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        switch (form) {
        case Form::nonblocking: OK(MPI_File_iwrite_at(file, at, mine.data(), record, MPI_INT, &request)); break;
        case Form::collective: OK(MPI_File_write_at_all(file, at, mine.data(), record, MPI_INT, &status)); break;
        case Form::ordered: OK(MPI_File_write_ordered(file, mine.data(), record, MPI_INT, &status)); break;
        case Form::shared: OK(MPI_File_write_shared(file, mine.data(), record, MPI_INT, &status)); break;
        default: OK(MPI_File_write_at(file, at, mine.data(), record, MPI_INT, &status)); break;
        }
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        barrier(); // so that the ranks' records really alternate
    }
}

} // namespace

TEST_CASE("disjoint records all reach the file, however they are written", "[files][coherence]") {
    const Scratch scratch(each_folder());
    const auto form = static_cast<Form>(GENERATE(range(0, static_cast<int>(Form::strided_collective) + 1)));
    CAPTURE(scratch.path, form);
    Ints expected(records * record * size_of());
    turn_of(is_first(), [&] { create(scratch.path, expected); });
    {
        const OpenFile file(scratch.path, MPI_MODE_RDWR, {},
                            form == Form::opened_apart ? MPI_COMM_SELF : MPI_COMM_WORLD);
        REQUIRE(read_all(file) == expected);
        barrier();
        write_records(file, form);
    }
    barrier();
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<int>(i) / record % size_of() + 1;
    Ints found = contents_of(scratch.path);
    if (form == Form::shared) {
        std::ranges::sort(found);
        std::ranges::sort(expected);
    }
    REQUIRE((found == expected));
}

TEST_CASE("scattered writes leave the gaps alone", "[files][coherence][shunt]") {
    const Scratch scratch(each_folder());
    CAPTURE(scratch.path);
    constexpr int count = 150;
    const int ranks = size_of();
    {
        const OpenFile file(scratch.path);
        file.view(4 * rank_in(), MPI_INT, made_by(MPI_Type_create_resized, MPI_INT, 0, 4 * ranks + 4));
        turn_of(is_first(), [&] {
            const OpenFile alone(scratch.path, MPI_MODE_WRONLY, {}, MPI_COMM_SELF);
            put(alone, 0, Ints(count * (ranks + 1) - 10, -1)); // so that the last writes make the file longer
        });
        put(file, 0, Ints(count, rank_in() + 1));
    }
    Ints expected(count * (ranks + 1) - 1);
    for (int i = 0; i < std::ssize(expected); ++i)
        expected[i] = i % (ranks + 1) < ranks ? i % (ranks + 1) + 1 : i < count * (ranks + 1) - 10 ? -1 : 0;
    CHECK(contents_of(scratch.path) == expected);
}

TEST_CASE("sync, barrier and sync show a write to every open file", "[files][coherence]") {
    const Scratch scratch(each_folder());
    CAPTURE(scratch.path);
    const OpenFile together(scratch.path);
    const OpenFile apart(scratch.path, MPI_MODE_RDONLY, {}, MPI_COMM_SELF);
    for (int round = 0; round < 6; ++round) {
        const Ints data(10 + round / 3 * 1000, round);
        if (round % 2 ? is_first() : is_last()) put(together, 0, data);
        together.settle();
        OK(MPI_File_sync(apart));
        REQUIRE((read_all(apart) == data));
        REQUIRE((read_all(together) == data));
        REQUIRE(apart.ask(MPI_File_get_size) == 4 * std::ssize(data));
        together.settle();
    }
}

TEST_CASE("in atomic mode a write shows at once", "[files][coherence]") {
    const Scratch scratch(each_folder());
    CAPTURE(scratch.path);
    const OpenFile file(scratch.path);
    OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < 4; ++round) {
        const Ints data(10 + round / 2, round);
        turn_of(is_first(), [&] { put(file, 0, data); });
        REQUIRE(file.ask(MPI_File_get_size) == 4 * std::ssize(data));
        REQUIRE(read_all(file) == data);
    }
}

TEST_CASE("in atomic mode a read sees all of a scattered write or none", "[files][coherence]") {
    const Scratch scratch(each_folder());
    CAPTURE(scratch.path);
    const OpenFile file(scratch.path);
    constexpr int count = 12;
    file.view(0, MPI_INT, made_by(MPI_Type_create_resized, MPI_INT, 0, 5000));
    int atomic = 0;
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_get_atomicity(file, &atomic));
    CHECK(atomic);
    for (int round = 0; round < 10; ++round) {
        Ints data(count, round * size_of() + rank_in());
        barrier();
        if (round % 2 == 0) {
            put(file, 0, data);
            OK(MPI_File_read_at(file, 0, data.data(), count, MPI_INT, MPI_STATUS_IGNORE));
        } else {
            const Ints written = data;
            MPI_Request requests[2];
            OK(MPI_File_iwrite_at(file, 0, written.data(), count, MPI_INT, &requests[0]));
            OK(MPI_File_iread_at(file, 0, data.data(), count, MPI_INT, &requests[1]));
            OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        }
        REQUIRE(data == Ints(count, data[0]));
    }
}

TEST_CASE("every rank sees the size that a file has now", "[files][coherence]") {
    const Scratch scratch(each_folder());
    CAPTURE(scratch.path);
    const OpenFile file(scratch.path);
    OK(MPI_File_set_size(file, 40));
    REQUIRE(file.ask(MPI_File_get_size) == 40);

    SECTION("set_size, back to the size that the first rank last saw") {
        turn_of(is_last(), [&] { put(file, 0, Ints(20, 7)); });
        OK(MPI_File_set_size(file, 40));
        file.settle();
        REQUIRE(file.ask(MPI_File_get_size) == 40);
        REQUIRE(read_all(file) == Ints(10, 7));
    }
    SECTION("preallocate, which keeps what is there") {
        turn_of(is_last(), [&] { put(file, 0, Ints(20, 7)); });
        OK(MPI_File_preallocate(file, 6000));
        REQUIRE(file.ask(MPI_File_get_size) == 6000);
        file.settle();
        const Ints found = read_all(file);
        REQUIRE((found.size() == 1500 && Ints(found.begin(), found.begin() + 20) == Ints(20, 7)));
    }
    SECTION("seeking to the end, and appending") {
        barrier();
        OK(MPI_File_set_size(file, 48));
        OK(MPI_File_seek(file, 0, MPI_SEEK_END));
        REQUIRE(file.ask(MPI_File_get_position) == 48);
        turn_of(is_last(), [&] { put(file, 48, {1, 2}); });
        file.settle();
        OK(MPI_File_seek_shared(file, 0, MPI_SEEK_END));
        REQUIRE(file.ask(MPI_File_get_position_shared) == 56);
        const OpenFile appended(scratch.path, MPI_MODE_WRONLY | MPI_MODE_APPEND);
        REQUIRE(appended.ask(MPI_File_get_position) == 56);
        REQUIRE(appended.ask(MPI_File_get_position_shared) == 56);
    }
}

TEST_CASE("a rank sees a file that another has just created, replaced or deleted", "[files][coherence]") {
    const Scratch scratch(each_folder());
    const std::string &path = scratch.path, inner = scratch.folder + "/folder/data";
    CAPTURE(path);
    FAILS(MPI_ERR_NO_SUCH_FILE, try_open(path, MPI_MODE_RDONLY));
    FAILS(MPI_ERR_NO_SUCH_FILE, try_open(inner, MPI_MODE_RDONLY));
    // NFS version 3 shows a change to a folder only by its time, which must have moved on.
    const auto change = [](const std::function<void()>& action) {
        turn_of(is_first(), [&] {
            usleep(20000);
            action();
        });
    };
    barrier();

    SECTION("created together") {
        const OpenFile file(path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR);
    }
    SECTION("created in a new folder") {
        change([&] {
            std::filesystem::create_directory(scratch.folder + "/folder");
            create(inner, {1});
        });
        REQUIRE(contents_of(inner) == Ints{1});
    }
    SECTION("created, and deleted by another") {
        change([&] { create(path, {1}); });
        turn_of(is_last(), [&] { OK(MPI_File_delete(path.c_str(), MPI_INFO_NULL)); });
    }
    SECTION("replaced while the old one remains, and then deleted") {
        change([&] { create(path, {1}); });
        REQUIRE(contents_of(path) == Ints{1});
        change([&] {
            std::filesystem::rename(path, path + ".old");
            create(path, {2});
        });
        REQUIRE(contents_of(path) == Ints{2});
        change([&] { OK(MPI_File_delete(path.c_str(), MPI_INFO_NULL)); });
        FAILS(MPI_ERR_NO_SUCH_FILE, try_open(path, MPI_MODE_RDONLY));
        turn_of(is_last(), [&] { create(path, {3}); });
    }
}
