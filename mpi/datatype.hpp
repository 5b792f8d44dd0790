// Datatypes, predefined and derived.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "framework/layout.hpp"

namespace shunt::mpi {

// What the values of a predefined type are. With the size, it tells the C type.
enum class Representation : std::uint8_t {
    none, // derived
    bytes,
    character,
    signed_integer,
    unsigned_integer,
    boolean,
    real,             // IEEE 754, of 2, 4, 8 or 16 bytes
    complex,          // two of those
    long_real,        // long double
    long_complex,     // two of those
    value_with_index, // for MPI_MINLOC and MPI_MAXLOC
};

// A type map: where its data lies, and its bounds.
struct Shape {
    Layout layout; // has the extent
    MPI_Count lower_bound = 0;
    MPI_Count alignment = 1;
    bool resized = false; // the bounds are markers, and so outrank those that data implies
};

// Everything that changes one, the reference count included, needs the engine's lock.
class Datatype {
public:
    // What only the calls on datatypes need: see datatype_details.hpp.
    struct Details;

    // Null for MPI_DATATYPE_NULL and for anything else that is not a live handle.
    static Datatype* find(MPI_Datatype handle) {
        const std::uintptr_t index = reinterpret_cast<std::uintptr_t>(handle) - first_named_handle;
        return index < named_handles ? named_[index] : find_created(handle);
    }

    explicit Datatype(Shape shape);
    ~Datatype();

    // `count` elements at `base`, which may be MPI_BOTTOM. The result may point into this type: retain it meanwhile.
    Buffer buffer(const void* base, MPI_Count count) const {
        if (dense_from_zero_) [[likely]] {
            return Buffer::contiguous(base, count * size());
        }
        return layout().buffer(base, count);
    }

    // Whether `count` is not negative, and that many elements have a size that fits in MPI_Count.
    bool allows_count(MPI_Count count) const { return static_cast<std::uint64_t>(count) <= max_count_; }

    const Shape& shape() const { return shape_; }
    const Layout& layout() const { return shape_.layout; }
    MPI_Count size() const { return static_cast<MPI_Count>(layout().size()); }
    MPI_Count lower_bound() const { return shape_.lower_bound; }
    MPI_Count extent() const { return layout().extent(); }
    MPI_Count true_lower_bound() const { return layout().low(); }
    MPI_Count true_extent() const { return layout().high() - layout().low(); }

    MPI_Datatype handle() const { return handle_; }
    bool committed() const { return committed_; }
    bool predefined() const { return representation_ != Representation::none; }
    Representation representation() const { return representation_; }
    // The named type that all of the data consists of, or null if there are several. A pair such as MPI_DOUBLE_INT is
    // one type here. The packed form of a pair has no padding.
    const Datatype* element() const { return element_; }
    // For messages: "MPI_INT", the name that the user gave, or "a derived datatype".
    const char* description() const;

    // Keep a type alive after MPI_Type_free. Predefined types are not counted.
    void retain() const {
        if (!predefined()) ++references_;
    }
    void release() const {
        if (!predefined() && --references_ == 0) destroy();
    }

    Details& details() const { return *details_; }

private:
    friend class DatatypeRegistry;

    static constexpr std::uintptr_t first_named_handle = 0x200, named_handles = 0x100;
    static Datatype* named_[named_handles];
    static Datatype* find_created(MPI_Datatype handle);
    void destroy() const;

    std::uint64_t max_count_;
    bool dense_from_zero_;
    bool committed_ = false;
    Representation representation_ = Representation::none;
    mutable std::uint64_t references_ = 0;
    Shape shape_;
    MPI_Datatype handle_ = MPI_DATATYPE_NULL;
    const Datatype* element_ = nullptr;
    std::unique_ptr<Details> details_;
};

// Retains a datatype, or is empty.
class DatatypeReference {
public:
    DatatypeReference() = default;
    explicit DatatypeReference(const Datatype& type) : type_(&type) { type.retain(); }
    DatatypeReference(const DatatypeReference& other) : type_(other.type_) {
        if (type_) type_->retain();
    }
    DatatypeReference(DatatypeReference&& other) noexcept : type_(std::exchange(other.type_, nullptr)) {}
    DatatypeReference& operator=(DatatypeReference other) noexcept {
        std::swap(type_, other.type_);
        return *this;
    }
    ~DatatypeReference() {
        if (type_) type_->release();
    }

    explicit operator bool() const { return type_ != nullptr; }
    const Datatype& operator*() const { return *type_; }
    const Datatype* operator->() const { return type_; }

private:
    const Datatype* type_ = nullptr;
};

} // namespace shunt::mpi
