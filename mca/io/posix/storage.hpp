#pragma once

#include <mutex>
#include <span>
#include <string>

#include "framework/util/descriptor.hpp"
#include "mca/io/io.hpp"
#include "mca/io/posix/file_system.hpp"

namespace shunt::io::posix {

// Adjacent bytes of a file.
struct Run {
    std::int64_t position;
    std::uint64_t length;

    std::int64_t end() const { return position + static_cast<std::int64_t>(length); }
};

// A file as one process sees it. Nothing here needs the engine's lock, and most of it may take long. Failures throw
// FileError. It changes no byte of the file but those that it is given.
//
// An NFS client widens a cached write to its whole page, and so would put stale bytes over those of other clients.
// There the file is therefore used with O_DIRECT, unless it is only read or nobody else has it open.
class Storage {
public:
    // With `exists`, another rank has just opened the file.
    void open(const std::string& path, const Mode& mode, bool exists);
    void close();
    static void remove(const std::string& path);

    const std::string& path() const { return path_; }
    FileSystem file_system() const { return file_system_; }
    std::int64_t size() const;
    void resize(std::int64_t size) const;
    void preallocate(std::int64_t size) const;
    void synchronize() const;
    // In atomic mode, a read must see others' writes with no synchronize() in between.
    void set_atomic(bool atomic);

    // Whether an access within this part of the file is short, and unlikely to wait for a device.
    bool is_quick(Direction direction, Layout::Span span) const;

    // Returns fewer bytes only at the end of the file.
    std::uint64_t read(Run run, std::byte* data) const;
    void write(Run run, const std::byte* data) const;
    // Writes ascending runs, whose data lies end to end.
    void write(std::span<const Run> runs, const std::byte* data) const;

private:
    friend class RangeLock;

    void open_descriptor(const Mode& mode, bool exists);
    void use_cache(bool cached);
    void drop_cache() const;
    bool write_through_mapping(std::span<const Run> runs, const std::byte* data) const;

    Descriptor descriptor_;
    std::string path_;
    FileSystem file_system_ = FileSystem::other;
    bool writable_ = false;
    bool unique_ = false;
    std::mutex threads_; // they share the descriptor, so its range locks do not keep them apart
};

// Keeps others in atomic mode out of a range: other threads, and other processes as far as fcntl's locks reach.
class RangeLock {
public:
    RangeLock(Storage& storage, Direction direction, Layout::Span span);
    ~RangeLock();
    RangeLock(const RangeLock&) = delete;
    RangeLock& operator=(const RangeLock&) = delete;

private:
    std::lock_guard<std::mutex> threads_;
    int descriptor_;
    Layout::Span span_;
    bool locked_;
};

} // namespace shunt::io::posix
