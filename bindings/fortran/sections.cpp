#include "bindings/fortran/sections.hpp"

#include <cstring>
#include <numeric>
#include <vector>

#include "bindings/c/support.hpp"
#include "bindings/fortran/arguments.hpp"

namespace shunt::fortran {
namespace {

Section section_of(const Descriptor& array) {
    Section section{array.base, array.element_size, array.rank, {}};
    for (int i = 0; i < array.rank; ++i) section.dimensions[i] = array.dimension(i);
    return section;
}

// Calls `visit(element, packed offset)` for each element of the first `rank` dimensions, and returns the next offset.
template <class Visit>
std::int64_t for_each_element(const Section& section, int rank, std::byte* first, std::int64_t offset, Visit visit) {
    const Section::Dimension& dimension = section.dimensions[rank - 1];
    for (std::int64_t i = 0; i < dimension.extent; ++i) {
        std::byte* const place = first + i * dimension.stride;
        if (rank > 1) {
            offset = for_each_element(section, rank - 1, place, offset, visit);
        } else {
            visit(place, offset);
            offset += section.element_size;
        }
    }
    return offset;
}

} // namespace

GfortranDescriptor::GfortranDescriptor(const IsoDescriptor& from)
    : base(from.base), offset(0), element_size(from.element_size), version(0), rank(from.rank), attribute(0), span(0) {
    constexpr std::int8_t derived_type = 5; // nothing can ask the type of a TYPE(*)
    type = derived_type;
    for (int i = 0; i < rank; ++i) span = std::gcd(span, from.dimensions[i].stride);
    if (span == 0 || (element_size != 0 && span % element_size == 0)) span = std::max<std::int64_t>(element_size, 1);
    for (int i = 0; i < rank; ++i) {
        dimensions[i] = {from.dimensions[i].stride / span, 1, from.dimensions[i].extent};
        offset -= dimensions[i].stride;
    }
}

// The packed copies of one call's sections.
class Sections::Copies {
public:
    void* add(const Section& section, bool written) {
        Copy& copy = copies_.emplace_back(Copy{section, written, std::vector<std::byte>(section.packed_size()), {}});
        fill(copy);
        return copy.packed.data();
    }

    void fill_all() {
        for (Copy& copy : copies_) fill(copy);
    }

    // Only what the operation changed goes back, because the program may have been using the rest of the section.
    void deliver_all() const {
        for (const Copy& copy : copies_) {
            if (!copy.written) continue;
            const Section& section = copy.section;
            for_each_element(section, section.rank, section.base, 0, [&](std::byte* element, std::int64_t offset) {
                if (std::memcmp(&copy.packed[offset], &copy.original[offset], section.element_size) != 0)
                    std::memcpy(element, &copy.packed[offset], section.element_size);
            });
        }
    }

private:
    struct Copy {
        Section section;
        bool written;
        std::vector<std::byte> packed, original;
    };

    static void fill(Copy& copy) {
        const Section& section = copy.section;
        for_each_element(section, section.rank, section.base, 0, [&](const std::byte* element, std::int64_t offset) {
            std::memcpy(&copy.packed[offset], element, section.element_size);
        });
        if (copy.written) copy.original = copy.packed;
    }

    std::vector<Copy> copies_;
};

// An operation that is still under way holds its datatype for itself.
Sections::~Sections() {
    if (copies_) copies_->deliver_all();
    for (int i = 0; i < replaced_; ++i) {
        const mpi::HiddenCalls hidden;
        c_api.Type_free(InOut<Handle<MPI_Datatype>>(&replacements_[i].datatype));
    }
    if (ierror_) *ierror_ = code_;
}

const Sections::Replacement* Sections::replace(const Descriptor& array, MPI_Count count, int datatype, int partitions) {
    if (!ready() || has_no_gaps(array)) return nullptr;
    MPI_Datatype given = Handle<MPI_Datatype>::to_standard(datatype), type = given;
    report(&code_, support.describe_section(caller_, section_of(array), partitions, &count, &type));
    if (type == given) return nullptr;
    return &(replacements_[replaced_++] = {count, static_cast<int>(count), Handle<MPI_Datatype>::from_standard(type)});
}

void* Sections::described(const Descriptor& array, const int*& count, const int*& datatype, int partitions) {
    if (const Replacement* replacement = replace(array, *count, *datatype, partitions)) {
        count = &replacement->count;
        datatype = &replacement->datatype;
    }
    return array.base;
}

void* Sections::described(const Descriptor& array, const MPI_Count*& count, const int*& datatype, int partitions) {
    if (const Replacement* replacement = replace(array, *count, *datatype, partitions)) {
        count = &replacement->large_count;
        datatype = &replacement->datatype;
    }
    return array.base;
}

void* Sections::copied(const Descriptor& array, bool written) {
    if (has_no_gaps(array)) return array.base;
    if (!copies_) copies_ = std::make_shared<Copies>();
    return copies_->add(section_of(array), written);
}

void* Sections::contiguous(const Descriptor& array, const char* name) {
    if (!has_no_gaps(array)) report(&code_, support.refuse_section(caller_, name));
    return array.base;
}

void Sections::hand_over(int* request) {
    const std::shared_ptr<Copies> copies = std::move(copies_);
    if (!copies || !ready()) return;
    report(&code_, support.stage_request(
                       caller_, InOut<Handle<MPI_Request>>(request), [copies] { copies->fill_all(); },
                       [copies] { copies->deliver_all(); }));
}

} // namespace shunt::fortran
