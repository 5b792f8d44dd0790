// The cache against this kernel, with registrations that only record what they were made for.
#include "mca/btl/base/registration_cache.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <functional>
#include <random>
#include <thread>

#include "framework/util/mapping.hpp"
#include "test/support/catch.hpp"

namespace shunt::btl {
namespace {

constexpr std::size_t mebibyte = 1 << 20;
constexpr int read_write = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
const std::size_t page = getpagesize();
const int ports[2] = {};
const RegistrationCache::Key first_port{&ports[0], 1}, second_port{&ports[1], 1};

// Nothing may allocate between making a hole and filling it with this, not even an assertion.
void map_over(void* address, std::size_t length, int protection = read_write) {
    if (mmap(address, length, protection, anonymous | MAP_FIXED, -1, 0) != address) std::abort();
}

// A mapping of its own, between two that keep it from merging with others.
class Memory {
public:
    explicit Memory(std::size_t length = mebibyte) : length_(length), all_(Mapping::anonymous(length + 2 * page)) {
        map_over(all_.base(), page, PROT_NONE);
        map_over(data() + length, page, PROT_NONE);
    }
    std::byte* data() const { return all_.base() + page; }
    std::size_t length() const { return length_; }

private:
    std::size_t length_;
    Mapping all_;
};

struct Device {
    explicit Device(RegistrationCache::Limits limits = {.bytes = 1024 * mebibyte}) : cache(limits) {}

    std::shared_ptr<Span> use(const void* data, std::size_t length, RegistrationCache::Key key = first_port) {
        std::shared_ptr<Span> got = cache.acquire(key, data, length, [&](Span span) { return make(span); });
        if (got && !got->contains(Span::of(data, length))) FAIL("the registration lacks some of the range");
        return got;
    }
    std::shared_ptr<Span> make(Span span) {
        errno = ENOMEM;
        if (pinned + span.length() > lockable) return nullptr;
        ++registrations;
        pinned += span.length();
        ever_pinned += span.length();
        return {new Span(span), [this](const Span* made) {
                    pinned -= made->length();
                    delete made;
                }};
    }
    bool hits(const void* data, std::size_t length, RegistrationCache::Key key = first_port) {
        const int before = registrations;
        return use(data, length, key) && registrations == before;
    }
    bool hits(const Memory& memory) { return hits(memory.data(), memory.length()); }

    int registrations = 0;
    std::size_t pinned = 0, ever_pinned = 0, lockable = SIZE_MAX;
    RegistrationCache cache;
};

// As another part of the program would have.
Descriptor own_userfault() {
    Descriptor fd(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | 1)));
    uffdio_api api{.api = UFFD_API};
    if (fd && ioctl(fd.get(), UFFDIO_API, &api) != 0) fd.reset();
    return fd;
}

bool claims(const Descriptor& userfault, const Memory& memory) {
    uffdio_register request{{Span::of(memory.data(), 0).begin, memory.length()}, UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(userfault.get(), UFFDIO_REGISTER, &request) == 0;
}

// Only the kernel may excuse a test: a cache that is off for a reason of its own fails them all.
bool kernel_can_watch() {
    const Descriptor fd(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | 1)));
    uffdio_api api{.api = UFFD_API};
    constexpr std::uint64_t write_protects_shared_memory = 1 << 12;
    if (fd && ioctl(fd.get(), UFFDIO_API, &api) == 0 && (api.features & write_protects_shared_memory) != 0) return true;
    WARN("skipped, since the cache is off: " << Device().cache.why_off());
    return false;
}

bool succeeds_in_child(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) _exit(check() ? 0 : 1);
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

bool is_mapped(void* address) {
    return msync(address, page, MS_ASYNC) == 0;
}

// Sends a buffer as the PML does, in ranges that differ each time, over two ports.
void send_in_ranges(Device& device, const std::byte* data, std::size_t length, std::mt19937& random) {
    for (std::size_t offset = 0; offset < length;) {
        const std::size_t range = std::min<std::size_t>(length - offset, (64 << 10) + random() % (4 * mebibyte));
        device.use(data + offset, range, random() % 2 == 0 ? first_port : second_port);
        offset += range;
    }
}

TEST_CASE("memory is registered once for each domain and access", "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    CHECK(device.cache.why_off().empty());
    static std::byte zeroed_data[mebibyte];
    std::byte stack[64 << 10] = {};
    const std::vector<std::byte> heap(100'000);
    const Memory mapped;
    for (const Span span : {Span::of(zeroed_data + mebibyte / 2, mebibyte / 4), Span::of(stack, sizeof stack),
                            Span::of(heap.data(), heap.size()), Span::of(mapped.data() + 1, mebibyte - 2)}) {
        CHECK_FALSE(device.hits(span.data(), span.length()));
        CHECK(device.hits(span.data(), span.length()));
        CHECK(device.hits(static_cast<std::byte*>(span.data()) + 5000, 77));
    }
    CHECK_FALSE(device.hits(mapped.data(), mebibyte, second_port));
    CHECK_FALSE(device.hits(mapped.data(), mebibyte, {first_port.domain, 2}));
    device.cache.clear(first_port.domain);
    CHECK(device.pinned == mebibyte);
    CHECK(device.hits(mapped.data(), mebibyte, second_port));
}

TEST_CASE("no way of replacing pages leaves a registration in use", "[registration]") {
    if (!kernel_can_watch()) return;
    const Memory other;
    const auto move = [](void* from, void* to, int flags = 0) {
        if (mremap(from, mebibyte, mebibyte, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) != to) std::abort();
    };
    const auto attach_over = [](void* address) {
        const int segment = shmget(IPC_PRIVATE, mebibyte, 0600);
        const void* attached = shmat(segment, address, SHM_REMAP);
        shmctl(segment, IPC_RMID, nullptr);
        REQUIRE(attached == address);
    };
    Device device;
    const std::pair<const char*, std::function<void(std::byte*)>> ways[] = {
        {"munmap", [](auto* at) { munmap(at, mebibyte), map_over(at, mebibyte); }},
        {"a raw system call", [](auto* at) { syscall(SYS_munmap, at + page, page), map_over(at + page, page); }},
        {"MAP_FIXED", [](auto* at) { map_over(at + mebibyte - page, page); }},
        {"MADV_DONTNEED", [](auto* at) { madvise(at + page, page, MADV_DONTNEED); }},
        {"MADV_FREE", [](auto* at) { madvise(at, page, MADV_FREE); }},
        {"shrinking and growing", [](auto* at) { mremap(at, mebibyte, page, 0), mremap(at, page, mebibyte, 0); }},
        {"moving away", [&](auto* at) { move(at, other.data()), map_over(at, mebibyte); }},
        {"MREMAP_DONTUNMAP", [&](auto* at) { move(at, other.data(), MREMAP_DONTUNMAP); }},
        {"moving watched memory here",
         [&](auto* at) { device.hits(other), move(other.data(), at), map_over(other.data(), mebibyte); }},
        {"shmat", attach_over},
        {"shmat, shmdt and another transfer nearby",
         [&](auto* at) { attach_over(at), shmdt(at), map_over(at, mebibyte), device.use(at, page, second_port); }},
        {"more events than are recorded", [&](auto* at) {
             device.hits(other);
             madvise(at, page, MADV_DONTNEED);
             for (int count = 0; count < 300; ++count) madvise(other.data(), page, MADV_DONTNEED);
         }}};
    for (const auto& [name, replace] : ways) {
        INFO(name);
        const Memory memory;
        device.cache.sweep(monotonic_now() + device.registrations * second); // forgets the shared memory
        const std::weak_ptr<Span> old = device.use(memory.data(), mebibyte);
        REQUIRE(device.hits(memory));
        replace(memory.data());
        CHECK_FALSE(device.hits(memory));
        CHECK(old.expired());
    }
}

TEST_CASE("shrinking the heap ends its registrations", "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    const auto size = static_cast<std::intptr_t>(mebibyte);
    // The allocator may move the break too, and what it has put on top must stay.
    for (int attempt = 0; attempt < 10; ++attempt) {
        auto* const start = static_cast<std::byte*>(sbrk(size));
        device.use(start, mebibyte);
        const bool was_kept = device.hits(start, mebibyte);
        if (sbrk(0) != start + size) continue;
        sbrk(-size), sbrk(size);
        CHECK(was_kept);
        CHECK_FALSE(device.hits(start, mebibyte));
        return;
    }
    FAIL("the break never stayed where it was put");
}

TEST_CASE("a change ends only the registrations that it touches, but not a transfer's hold", "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    const Memory memory(3 * mebibyte);
    const std::shared_ptr<Span> held = device.use(memory.data(), mebibyte);
    device.use(memory.data() + mebibyte, mebibyte);
    device.use(memory.data() + 2 * mebibyte, mebibyte);
    munmap(memory.data() + mebibyte - page, 2 * page);
    map_over(memory.data() + mebibyte - page, 2 * page);
    CHECK(device.cache.sweep(0));
    CHECK(device.pinned == 2 * mebibyte);
    CHECK(device.cache.bytes() == mebibyte);
    CHECK(device.hits(memory.data() + 2 * mebibyte, mebibyte));

    // Now of three mappings.
    CHECK_FALSE(device.hits(memory));
    CHECK(device.hits(memory));

    RegistrationCache::Plan plan = device.cache.plan(second_port, memory.data(), mebibyte);
    const std::shared_ptr<Span> late = device.make(plan.span);
    madvise(memory.data(), page, MADV_DONTNEED);
    device.cache.insert(std::move(plan), late);
    CHECK_FALSE(device.hits(memory.data(), mebibyte, second_port));
}

// The kernel frees the address before it sends the event. Here it is taken again at once, and used.
TEST_CASE("an address that another thread is still unmapping is not found", "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    const Memory memory(16 * page);
    auto* const stamp = reinterpret_cast<volatile int*>(memory.data());
    const Nanos enough = monotonic_now() + 300 * millisecond;
    for (int round = 1; round < 300 && (round < 10 || monotonic_now() < enough); ++round) {
        *stamp = round;
        device.cache.sweep(round * second);
        device.use(memory.data(), memory.length());
        REQUIRE(device.hits(memory));
        std::thread unmapper([&] { map_over(memory.data(), memory.length()); });
        while (*stamp != 0) std::this_thread::yield();
        const bool was_found = device.cache.find<Span>(first_port, memory.data(), memory.length()) != nullptr;
        unmapper.join();
        REQUIRE_FALSE(was_found);
    }
}

TEST_CASE("memory that cannot be watched is registered for each transfer", "[registration]") {
    const Descriptor file = create_shared_memory("test", mebibyte), userfault = own_userfault();
    const Memory shared, private_file, shared_anonymous, hidden, claimed;
    REQUIRE(mmap(shared.data(), mebibyte, read_write, MAP_SHARED | MAP_FIXED, file.get(), 0) != MAP_FAILED);
    REQUIRE(mmap(private_file.data(), mebibyte, read_write, MAP_PRIVATE | MAP_FIXED, file.get(), 0) != MAP_FAILED);
    REQUIRE(mmap(shared_anonymous.data(), mebibyte, read_write, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
            MAP_FAILED);
    std::vector<const Memory*> all{&shared, &private_file, &shared_anonymous};
    Device device;
    if (kernel_can_watch()) {
        REQUIRE(madvise(hidden.data(), mebibyte, MADV_DONTFORK) == 0);
        REQUIRE(claims(userfault, claimed));
        all.insert(all.end(), {&hidden, &claimed});
    }
    for (const Memory* memory : all) {
        CHECK(*device.use(memory->data() + 1, 100'000) == Span::of(memory->data() + 1, 100'000));
        CHECK(device.pinned == 0);
    }
    if (!device.cache.why_off().empty()) return;
    CHECK(succeeds_in_child([&] { return !is_mapped(hidden.data()); }));
    device.cache.sweep(0);
    CHECK_FALSE(claims(own_userfault(), claimed));

    Device off({.bytes = 0});
    CHECK_FALSE(off.cache.why_off().empty());
    CHECK_FALSE((off.hits(Memory()) || off.pinned != 0 || off.cache.sweep(0)));
}

TEST_CASE("a buffer that is cut differently each time soon needs no registration", "[registration]") {
    if (!kernel_can_watch()) return;
    for (const std::size_t length : {3 * mebibyte, 20 * mebibyte, 150 * mebibyte}) {
        INFO(length);
        // The buffer's place among the cells is fixed, so that the outcome is too.
        constexpr std::size_t cell = 64 * mebibyte;
        const Memory memory(length + 2 * cell);
        const std::byte* const data = memory.data() + (cell - Span::of(memory.data(), 0).begin % cell) + 12345;
        std::mt19937 random(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)
        Device device;
        send_in_ranges(device, data, length, random);
        CHECK(device.ever_pinned < length + length / 10);
        for (int send = 0; send < 15; ++send) send_in_ranges(device, data, length, random);
        CHECK(device.ever_pinned < 8 * length);
        const int before = device.registrations;
        for (int send = 0; send < 20; ++send) send_in_ranges(device, data, length, random);
        CHECK(device.registrations == before);
        CHECK(device.pinned < 3 * length);
    }
}

TEST_CASE("widening neither repeats what a pipeline has passed nor takes in pages that were not sent",
          "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    const Memory memory(40 * mebibyte);
    for (std::size_t offset = 0; offset < 32 * mebibyte; offset += mebibyte)
        for (const auto& port : {first_port, second_port}) device.use(memory.data() + offset, mebibyte, port);
    CHECK(device.ever_pinned < 4 * mebibyte * 32);

    madvise(memory.data() + 8 * mebibyte, page, MADV_DONTNEED);
    const std::shared_ptr<Span> wider = device.use(memory.data() + mebibyte / 2, 3 * mebibyte);
    CHECK(Span::of(memory.data(), 8 * mebibyte).contains(*wider));

    std::byte* const data = memory.data() + 10 * mebibyte + page;
    const auto only_exact = [&](Span span) {
        errno = EFAULT;
        return span.length() == 3 * mebibyte ? device.make(span) : nullptr;
    };
    CHECK(device.cache.acquire(first_port, data, 3 * mebibyte, only_exact));
}

TEST_CASE("the cache keeps within its limits, and yields to the limit on locked memory", "[registration]") {
    if (!kernel_can_watch()) return;
    const Memory memory[4], large(4 * mebibyte);
    for (const auto limits : {RegistrationCache::Limits{3 * mebibyte}, {100 * mebibyte, 3}}) {
        Device device(limits);
        for (const int index : {0, 1, 2, 0, 3}) device.hits(memory[index]);
        CHECK(device.pinned == 3 * mebibyte);
        CHECK((device.hits(memory[0]) && device.hits(memory[2]) && device.hits(memory[3])));
    }
    Device small({3 * mebibyte});
    small.hits(memory[0]);
    CHECK(small.use(large.data(), large.length()));
    CHECK(small.pinned == mebibyte);

    Device device;
    device.lockable = 2 * mebibyte;
    const std::shared_ptr<Span> held = device.use(memory[0].data(), mebibyte);
    device.hits(memory[1]);
    CHECK(device.use(memory[2].data(), mebibyte));
    CHECK(device.hits(memory[0]));
    const bool was_refused = !device.use(large.data(), large.length()) && errno == ENOMEM;
    CHECK(was_refused);
}

TEST_CASE("idle memory is unpinned, and then no longer watched", "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    const Memory busy, idle;
    device.hits(busy), device.hits(idle);
    CHECK_FALSE(claims(own_userfault(), idle));
    Nanos now = 0;
    for (; now <= 12 * second; now += second) CHECK((device.cache.sweep(now) && device.hits(busy)));
    CHECK(device.pinned == mebibyte);
    CHECK(claims(own_userfault(), idle));
    while (now < 30 * second && device.cache.sweep(now)) now += second;
    CHECK(now < 30 * second);
    CHECK(device.pinned == 0);
    CHECK(claims(own_userfault(), busy));
}

TEST_CASE("a mapping can still be moved whole when a part is registered", "[registration]") {
    if (!kernel_can_watch()) return;
    Device device;
    const Memory memory, larger(2 * mebibyte);
    device.use(memory.data() + 4 * page, 4 * page);
    REQUIRE(device.cache.entries() == 1);
    const void* moved = mremap(memory.data(), mebibyte, 2 * mebibyte, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data());
    map_over(memory.data(), mebibyte);
    CHECK(moved == larger.data());
}

TEST_CASE("a child has the registered pages and none of the registrations, and holds nothing up", "[registration]") {
    if (!kernel_can_watch()) return;
    const Memory memory;
    auto device = std::make_unique<Device>();
    device->cache.acquire(first_port, memory.data(), mebibyte / 2, [&](Span span) {
        madvise(span.data(), span.length(), MADV_DONTFORK); // as libibverbs does after ibv_fork_init
        return device->make(span);
    });
    CHECK(succeeds_in_child([&] {
        const bool is_right = is_mapped(memory.data()) && !device->hits(memory.data(), page);
        device.reset();
        return is_right;
    }));
    CHECK(device->hits(memory.data(), mebibyte / 2));

    // This child keeps the descriptor open after the parent's reader has gone.
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    Descriptor reading(ends[0]), writing(ends[1]);
    const pid_t child = fork();
    if (char byte = 0; child == 0) writing.reset(), _exit(static_cast<int>(read(reading.get(), &byte, 1)));
    device.reset();
    const bool was_let_go = claims(own_userfault(), memory);
    writing.reset();
    waitpid(child, nullptr, 0);
    CHECK(was_let_go);
}

} // namespace
} // namespace shunt::btl
