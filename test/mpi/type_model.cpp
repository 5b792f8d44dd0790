#include "test/mpi/type_model.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "test/mpi/harness.hpp"

namespace shunt::test {
namespace {

using Ints = std::vector<int>;

std::vector<MPI_Count> wide(const Ints& numbers) {
    return {numbers.begin(), numbers.end()};
}

std::vector<MPI_Aint> addresses(const Ints& numbers) {
    return {numbers.begin(), numbers.end()};
}

std::string call_text(const char* name, const std::vector<Ints>& arguments, const std::string& old) {
    std::string text = name + std::string("(");
    for (const Ints& list : arguments) {
        for (const int number : list) text += ' ' + std::to_string(number);
        text += ',';
    }
    return text + ' ' + old + ')';
}

void set_bounds(TypeMap& map, MPI_Count lower, MPI_Count extent) {
    map.lower_markers = {lower};
    map.upper_markers = {lower + extent};
}

// The elements of an array whose index in every dimension is selected.
TypeMap selection(const TypeMap& old, const Ints& sizes, int order, const std::function<bool(int, int)>& selected) {
    const int dimensions = static_cast<int>(sizes.size());
    const int total = std::accumulate(sizes.begin(), sizes.end(), 1, std::multiplies());
    TypeMap map;
    for (int element = 0; element < total; ++element) {
        bool wanted = true;
        for (int step = 0, rest = element; step < dimensions; ++step) {
            const int d = order == MPI_ORDER_C ? dimensions - 1 - step : step;
            wanted = wanted && selected(d, rest % sizes[d]);
            rest /= sizes[d];
        }
        if (wanted) map.add(element * old.extent(), old);
    }
    set_bounds(map, 0, total * old.extent());
    return map;
}

} // namespace

Type::Type(MPI_Datatype handle) : handle_(handle) {
    OK(MPI_Type_commit(&handle_));
}

Type::~Type() {
    if (handle_ != MPI_DATATYPE_NULL) MPI_Type_free(&handle_);
}

void TypeMap::add(MPI_Count displacement, const TypeMap& other, MPI_Count count) {
    for (const MPI_Count step = other.extent(); count > 0; --count, displacement += step) {
        for (const Entry& entry : other.entries)
            entries.push_back({displacement + entry.displacement, entry.size, entry.alignment});
        for (const MPI_Count marker : other.lower_markers) lower_markers.push_back(displacement + marker);
        for (const MPI_Count marker : other.upper_markers) upper_markers.push_back(displacement + marker);
    }
}

MPI_Count TypeMap::size() const {
    MPI_Count sum = 0;
    for (const Entry& entry : entries) sum += entry.size;
    return sum;
}

MPI_Count TypeMap::true_lower() const {
    MPI_Count least = entries.empty() ? 0 : entries[0].displacement;
    for (const Entry& entry : entries) least = std::min(least, entry.displacement);
    return least;
}

MPI_Count TypeMap::true_upper() const {
    MPI_Count most = true_lower();
    for (const Entry& entry : entries) most = std::max(most, entry.displacement + entry.size);
    return most;
}

MPI_Count TypeMap::lower() const {
    return lower_markers.empty() ? true_lower() : *std::min_element(lower_markers.begin(), lower_markers.end());
}

MPI_Count TypeMap::extent() const {
    if (!upper_markers.empty()) return *std::max_element(upper_markers.begin(), upper_markers.end()) - lower();
    int alignment = 1;
    for (const Entry& entry : entries) alignment = std::max(alignment, entry.alignment);
    return (true_upper() - true_lower() + alignment - 1) / alignment * alignment;
}

std::vector<MPI_Count> TypeMap::bytes(MPI_Count count) const {
    TypeMap array;
    array.add(0, *this, count);
    std::vector<MPI_Count> all;
    for (const Entry& entry : array.entries)
        for (int i = 0; i < entry.size; ++i) all.push_back(entry.displacement + i);
    return all;
}

ModelledType RandomTypes::make(int depth) {
    if (depth == 0) return basic();
    ModelledType made = any_of(make(depth - 1), depth);
    return tame_ ? resized(made) : std::move(made);
}

ModelledType RandomTypes::any_of(const ModelledType& old, int depth) {
    switch (between(0, 8)) {
    case 0:
    case 1: return strided(old);
    case 2:
    case 3: return listed(old);
    case 4:
    case 5: return structure(old, make(depth - 1));
    case 6: return subarray(old);
    case 7: return distributed(old);
    default: return resized(old);
    }
}

ModelledType RandomTypes::basic() {
    const MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
    const int which = between(0, 3);
    return {made_by(MPI_Type_dup, types[which]), {{{0, 1 << which}}, {}, {}}, std::to_string(1 << which) + " bytes"};
}

ModelledType RandomTypes::strided(const ModelledType& old) {
    const int count = some(4), length = some(3), form = between(0, 5);
    const bool contiguous = form < 2, in_bytes = form >= 4;
    const int stride = contiguous ? length : in_bytes ? between(-20, 60) : between(-3, 5);
    TypeMap map;
    for (int i = 0; i < count; ++i) map.add(i * stride * (in_bytes ? 1 : old.map.extent()), old.map, length);
    const auto misaligned = [&](const TypeMap::Entry& entry) { return stride % entry.alignment != 0; };
    if (in_bytes && count > 1 && std::any_of(map.entries.begin(), map.entries.end(), misaligned))
        for (TypeMap::Entry& entry : map.entries) entry.alignment = 1;
    const auto make_type = [&] {
        switch (form) {
        case 0: return made_by(MPI_Type_contiguous, count * length, old.type);
        case 1: return made_by(MPI_Type_contiguous_c, count * length, old.type);
        case 2: return made_by(MPI_Type_vector, count, length, stride, old.type);
        case 3: return made_by(MPI_Type_vector_c, count, length, stride, old.type);
        case 4: return made_by(MPI_Type_create_hvector, count, length, stride, old.type);
        default: return made_by(MPI_Type_create_hvector_c, count, length, stride, old.type);
        }
    };
    return {make_type(), map, call_text(in_bytes ? "hvector" : "vector", {{count, length, stride}}, old.text)};
}

ModelledType RandomTypes::listed(const ModelledType& old) {
    const int count = some(4), length = some(3), form = between(0, 7);
    const bool in_bytes = form & 2, one_length = form & 4;
    Ints lengths, at;
    TypeMap map;
    for (int i = 0; i < count; ++i) {
        lengths.push_back(one_length ? length : some(3));
        at.push_back(in_bytes ? between(-20, 60) : between(-3, 8));
        map.add(at[i] * (in_bytes ? 1 : old.map.extent()), old.map, lengths[i]);
    }
    const auto make_type = [&] {
        const MPI_Datatype type = old.type;
        switch (form) {
        case 0: return made_by(MPI_Type_indexed, count, lengths.data(), at.data(), type);
        case 1: return made_by(MPI_Type_indexed_c, count, wide(lengths).data(), wide(at).data(), type);
        case 2: return made_by(MPI_Type_create_hindexed, count, lengths.data(), addresses(at).data(), type);
        case 3: return made_by(MPI_Type_create_hindexed_c, count, wide(lengths).data(), wide(at).data(), type);
        case 4: return made_by(MPI_Type_create_indexed_block, count, length, at.data(), type);
        case 5: return made_by(MPI_Type_create_indexed_block_c, count, length, wide(at).data(), type);
        case 6: return made_by(MPI_Type_create_hindexed_block, count, length, addresses(at).data(), type);
        default: return made_by(MPI_Type_create_hindexed_block_c, count, length, wide(at).data(), type);
        }
    };
    return {make_type(), map, call_text(in_bytes ? "hindexed" : "indexed", {lengths, at}, old.text)};
}

ModelledType RandomTypes::structure(const ModelledType& first, const ModelledType& second) {
    const int count = some(4);
    Ints lengths, at;
    std::vector<MPI_Datatype> types;
    TypeMap map;
    for (int i = 0; i < count; ++i) {
        const ModelledType& old = i % 2 ? second : first;
        lengths.push_back(some(2));
        at.push_back(between(0, 1) ? static_cast<int>(map.true_upper()) : between(-20, 60));
        types.push_back(old.type);
        map.add(at[i], old.map, lengths[i]);
    }
    return {between(0, 1)
                ? made_by(MPI_Type_create_struct, count, lengths.data(), addresses(at).data(), types.data())
                : made_by(MPI_Type_create_struct_c, count, wide(lengths).data(), wide(at).data(), types.data()),
            map, call_text("struct", {lengths, at}, first.text + " and " + second.text)};
}

ModelledType RandomTypes::subarray(const ModelledType& old) {
    const int dimensions = between(1, 3), order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    Ints sizes, subsizes, starts;
    for (int d = 0; d < dimensions; ++d) {
        sizes.push_back(between(1, 4));
        subsizes.push_back(between(1, sizes[d]));
        starts.push_back(between(0, sizes[d] - subsizes[d]));
    }
    return {
        between(0, 1) ? made_by(MPI_Type_create_subarray, dimensions, sizes.data(), subsizes.data(), starts.data(),
                                order, old.type)
                      : made_by(MPI_Type_create_subarray_c, dimensions, wide(sizes).data(), wide(subsizes).data(),
                                wide(starts).data(), order, old.type),
        selection(old.map, sizes, order, [&](int d, int i) { return i >= starts[d] && i < starts[d] + subsizes[d]; }),
        call_text("subarray", {sizes, subsizes, starts, {order}}, old.text)};
}

ModelledType RandomTypes::distributed(const ModelledType& old) {
    const int dimensions = between(1, 2), order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    Ints sizes, kinds, arguments, grid, blocks, mine;
    int size = 1, rank = 0;
    for (int d = 0; d < dimensions; ++d) {
        sizes.push_back(between(1, 8));
        kinds.push_back(Ints{MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[between(0, 2)]);
        grid.push_back(kinds[d] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3));
        const int least = kinds[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d];
        arguments.push_back(between(0, 1) ? MPI_DISTRIBUTE_DFLT_DARG : least + between(0, 2));
        blocks.push_back(arguments[d] == MPI_DISTRIBUTE_DFLT_DARG ? least : arguments[d]);
        mine.push_back(between(0, tame_ ? std::min(grid[d] - 1, (sizes[d] - 1) / blocks[d]) : grid[d] - 1));
        size *= grid[d];
        rank = rank * grid[d] + mine[d];
    }
    return {between(0, 1) ? made_by(MPI_Type_create_darray, size, rank, dimensions, sizes.data(), kinds.data(),
                                    arguments.data(), grid.data(), order, old.type)
                          : made_by(MPI_Type_create_darray_c, size, rank, dimensions, wide(sizes).data(), kinds.data(),
                                    arguments.data(), grid.data(), order, old.type),
            selection(old.map, sizes, order, [&](int d, int i) { return i / blocks[d] % grid[d] == mine[d]; }),
            call_text("darray", {{rank}, sizes, kinds, arguments, grid, {order}}, old.text)};
}

ModelledType RandomTypes::resized(const ModelledType& old) {
    const int lower = between(-8, 8);
    const int snug = static_cast<int>(old.map.true_upper() - old.map.true_lower());
    const int extent = tame_ || between(0, 1) ? snug + between(0, 1) * between(0, 8) : between(-10, 40);
    TypeMap map = old.map;
    set_bounds(map, lower, extent);
    return {between(0, 1) ? made_by(MPI_Type_create_resized, old.type, lower, extent)
                          : made_by(MPI_Type_create_resized_c, old.type, lower, extent),
            map, call_text("resized", {{lower, extent}}, old.text)};
}

} // namespace shunt::test
