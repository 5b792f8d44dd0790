#include "mca/io/posix/storage.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "framework/util/assert.hpp"
#include "framework/util/mapping.hpp"
#include "framework/util/text.hpp"

namespace shunt::io::posix {
namespace {

// A mapping costs about as much as this many writes, and two pages in it as much as that many.
constexpr std::int64_t writes_per_mapping = 16, writes_per_two_pages = 3;
constexpr std::int64_t longest_quick_access = 64 << 10;

struct flock range_lock(int type, Layout::Span span) {
    struct flock lock {};
    lock.l_type = static_cast<short>(type);
    lock.l_start = span.low;
    lock.l_len = span.high - span.low;
    return lock;
}

// These locks belong to the open file, so that closing another descriptor does not drop them.
bool set_lock(int descriptor, int command, int type, Layout::Span span) {
    struct flock lock = range_lock(type, span);
    return uninterrupted([&] { return fcntl(descriptor, command, &lock); }) == 0;
}

// Whether what is in the way is a lock that Shunt never takes: a classic one, or one without an end. The application
// may hold it for good.
bool locked_by_application(int descriptor, int type, Layout::Span span) {
    struct flock lock = range_lock(type, span);
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && (lock.l_pid > 0 || lock.l_len == 0);
}

} // namespace

void Storage::open(const std::string& path, const Mode& mode, bool exists) {
    path_ = path;
    writable_ = mode.write;
    unique_ = mode.unique;
    open_descriptor(mode, exists);

    struct stat status {};
    if (fstat(descriptor_.get(), &status) != 0) fail_for_file(errno, "examine", path);
    if (S_ISDIR(status.st_mode)) fail_for_file(EISDIR, "open", path);
    if (S_ISFIFO(status.st_mode)) throw FileError(ESPIPE, format("cannot open \"%s\": it is a pipe", path.c_str()));
    if (S_ISREG(status.st_mode)) file_system_ = file_system_of(descriptor_.get());
    set_atomic(false);
}

void Storage::open_descriptor(const Mode& mode, bool exists) {
    // Without O_NONBLOCK, a named pipe would wait for its other end.
    int flags = O_CLOEXEC | O_NONBLOCK;
    // A folder's time can be too coarse to show an NFS client that it has changed. Creating always asks the server.
    const bool on_nfs = refresh_names(path_);
    if (mode.create && (!exists || on_nfs)) flags |= O_CREAT;
    if (mode.create && mode.exclusive && !exists) flags |= O_EXCL;
    const auto open_for = [&](int access) {
        int descriptor = uninterrupted([&] { return ::open(path_.c_str(), flags | access, mode.permissions); });
        // A file server's lease on it is being broken.
        if (descriptor < 0 && errno == EWOULDBLOCK)
            descriptor = ::open(path_.c_str(), (flags & ~O_NONBLOCK) | access, mode.permissions);
        descriptor_.reset(descriptor);
        return descriptor >= 0;
    };
    // Even a file that is only written is better readable, or it cannot be mapped.
    if (!open_for(mode.write ? O_RDWR : O_RDONLY) && !(errno == EACCES && !mode.read && open_for(O_WRONLY)))
        fail_for_file(errno, "open", path_);
}

void Storage::close() {
    if (::close(descriptor_.release()) != 0 && errno != EINTR) fail_for_file(errno, "close", path_);
}

void Storage::remove(const std::string& path) {
    refresh_names(path);
    if (unlink(path.c_str()) != 0) fail_for_file(errno, "delete", path);
}

void Storage::set_atomic(bool atomic) {
    if (file_system_ == FileSystem::nfs) use_cache(unique_ || (!writable_ && !atomic));
}

void Storage::use_cache(bool cached) {
    if (fcntl(descriptor_.get(), F_SETFL, cached ? 0 : O_DIRECT) != 0) {
        throw FileError(EIO, format("\"%s\" is on NFS, where ranks can share a file safely only with O_DIRECT, and the "
                                    "kernel refuses that (%s). Put the file on another file system",
                                    path_.c_str(), error_text(errno).c_str()));
    }
    if (cached) drop_cache();
}

// Fresh attributes alone would not do: with NFS version 3, two writes in one tick of the server's clock look like one.
void Storage::drop_cache() const {
    size();
    posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

std::int64_t Storage::size() const {
    const std::optional<std::int64_t> size = current_size(descriptor_.get());
    if (!size) fail_for_file(errno, "examine", path_);
    return *size;
}

void Storage::resize(std::int64_t new_size) const {
    size(); // an NFS client does nothing if it believes that the file has the new size already
    if (uninterrupted([&] { return ftruncate(descriptor_.get(), new_size); }) != 0)
        fail_for_file(errno, "resize", path_);
}

// Not posix_fallocate(), which writes into the existing part of a file where the file system cannot allocate.
void Storage::preallocate(std::int64_t new_size) const {
    if (new_size == 0 || uninterrupted([&] { return fallocate(descriptor_.get(), 0, 0, new_size); }) == 0) return;
    if (errno != EOPNOTSUPP) fail_for_file(errno, "allocate space for", path_);
    const std::vector<std::byte> zeros(staging_bytes);
    for (std::int64_t end = size(); end < new_size;) {
        const Run run{end, std::min<std::uint64_t>(zeros.size(), new_size - end)};
        write(run, zeros.data());
        end = run.end();
    }
}

void Storage::synchronize() const {
    // EINVAL is from a device that has nothing to make durable.
    if (writable_ && uninterrupted([&] { return fdatasync(descriptor_.get()); }) != 0 && errno != EINVAL)
        fail_for_file(errno, "flush", path_);
    if (file_system_ == FileSystem::nfs && !unique_) drop_cache();
    if (file_system_ == FileSystem::other) size(); // has a client that caches look again
}

bool Storage::is_quick(Direction direction, Layout::Span span) const {
    if (file_system_ != FileSystem::local || span.high - span.low > longest_quick_access) return false;
    std::byte first{};
    const iovec probe{&first, 1};
    return direction == Direction::write || preadv2(descriptor_.get(), &probe, 1, span.low, RWF_NOWAIT) >= 0 ||
           errno != EAGAIN;
}

std::uint64_t Storage::read(Run run, std::byte* data) const {
    std::uint64_t done = 0;
    while (done < run.length) {
        const auto at = static_cast<off_t>(run.position + done);
        const ssize_t got = uninterrupted([&] { return pread(descriptor_.get(), data + done, run.length - done, at); });
        if (got < 0) fail_for_file(errno, "read", path_);
        if (got == 0) break;
        done += got;
    }
    return done;
}

void Storage::write(Run run, const std::byte* data) const {
    for (std::uint64_t done = 0; done < run.length;) {
        const auto at = static_cast<off_t>(run.position + done);
        const ssize_t put =
            uninterrupted([&] { return pwrite(descriptor_.get(), data + done, run.length - done, at); });
        if (put <= 0) fail_for_file(put < 0 ? errno : ENOSPC, "write", path_);
        done += put;
    }
}

// After any failure of the quicker way, plain writes will find the reason.
void Storage::write(std::span<const Run> runs, const std::byte* data) const {
    if (write_through_mapping(runs, data)) return;
    for (const Run& run : runs) write(run, std::exchange(data, data + run.length));
}

// Stores into a mapping change only their own bytes, and many take one system call. The kernel makes them, so that a
// full disk or a file cut short is a failure and not a SIGBUS.
bool Storage::write_through_mapping(std::span<const Run> runs, const std::byte* data) const {
    static const std::int64_t page = sysconf(_SC_PAGESIZE);
    const std::int64_t start = runs.front().position / page * page, length = runs.back().end() - start;
    if (file_system_ != FileSystem::local ||
        std::ssize(runs) < writes_per_mapping + length / page * writes_per_two_pages / 2)
        return false;
    const Mapping mapping = Mapping::part_of(descriptor_, start, length);
    if (!mapping) return false;

    // The last run goes first, by a plain write, which makes the file long enough.
    std::uint64_t before_last = 0;
    for (const Run& run : runs.first(runs.size() - 1)) before_last += run.length;
    write(runs.back(), data + before_last);

    iovec targets[IOV_MAX];
    const pid_t self = getpid();
    for (runs = runs.first(runs.size() - 1); !runs.empty();) {
        const std::size_t count = std::min(runs.size(), std::size(targets));
        iovec source{const_cast<std::byte*>(data), 0};
        for (std::size_t i = 0; i < count; ++i) {
            SHUNT_ASSERT(runs[i].position >= start && runs[i].end() <= start + length);
            targets[i] = {mapping.base() + (runs[i].position - start), runs[i].length};
            source.iov_len += runs[i].length;
        }
        if (process_vm_readv(self, targets, count, &source, 1, 0) != static_cast<ssize_t>(source.iov_len)) return false;
        data += source.iov_len;
        runs = runs.subspan(count);
    }
    return true;
}

RangeLock::RangeLock(Storage& storage, Direction direction, Layout::Span span)
    : threads_(storage.threads_), descriptor_(storage.descriptor_.get()), span_(span) {
    const int type = direction == Direction::write ? F_WRLCK : F_RDLCK;
    locked_ = set_lock(descriptor_, F_OFD_SETLK, type, span);
    if (!locked_ && (errno == EAGAIN || errno == EACCES)) {
        if (locked_by_application(descriptor_, type, span)) {
            throw FileError(EBUSY, format("atomic mode must lock \"%s\", but a process holds a lock of its own on it",
                                          storage.path().c_str()));
        }
        locked_ = set_lock(descriptor_, F_OFD_SETLKW, type, span);
    }
    // Elsewhere the Coordinator has kept the ranks apart already.
    if (!locked_ && storage.file_system() == FileSystem::local) fail_for_file(errno, "lock", storage.path());
}

RangeLock::~RangeLock() {
    if (locked_) set_lock(descriptor_, F_OFD_SETLK, F_UNLCK, span_);
}

} // namespace shunt::io::posix
