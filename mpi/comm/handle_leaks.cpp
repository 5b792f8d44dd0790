#include "mpi/comm/handle_leaks.hpp"

#include <map>
#include <string>

#include "framework/parameter/parameter.hpp"
#include "framework/util/diagnostics.hpp"
#include "framework/util/text.hpp"
#include "mpi/core/datatype_details.hpp"

namespace shunt::mpi {

namespace {

const Parameter show_leaks({"mpi_show_handle_leaks", SHUNT_PARAMETER_BOOLEAN, "false",
                            "As MPI ends, each rank counts the MPI objects that the program has not freed, and lets "
                            "valgrind or LeakSanitizer report them as leaks."});

bool is_f90_type(const Object& type) {
    const int combiner = static_cast<const Datatype&>(type).details().recipe.combiner;
    return combiner == MPI_COMBINER_F90_INTEGER || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX;
}

// Null unless the user holds the handle and is meant to free it.
const char* type_to_free(const HandleTable::Slot& slot) {
    switch (slot.kind) {
    case Kind::communicator: return "MPI_Comm";
    case Kind::datatype: return is_f90_type(*slot.object) ? nullptr : "MPI_Datatype";
    case Kind::errhandler: return "MPI_Errhandler";
    case Kind::file: return "MPI_File";
    case Kind::group: return "MPI_Group";
    case Kind::info: return "MPI_Info";
    case Kind::message: return "MPI_Message";
    case Kind::op: return "MPI_Op";
    case Kind::request: return "MPI_Request";
    case Kind::window: return "MPI_Win";
    default: return nullptr;
    }
}

} // namespace

void report_handle_leaks() {
    if (!show_leaks.boolean()) return;
    std::map<std::string, int> counts;
    for (HandleTable::Slot& slot : handle_table.slots().subspan(HandleTable::predefined_slots)) {
        const char* const type = type_to_free(slot);
        if (!type) continue;
        ++counts[type];
        // A leak checker passes over what the table points to. These two kinds may still be used after MPI has ended.
        if (slot.kind != Kind::info && slot.kind != Kind::errhandler) slot = {slot.number, Kind::none, {nullptr}};
    }
    std::string list;
    for (const auto& [type, count] : counts) list += format("%s%d %s", list.empty() ? "" : ", ", count, type.c_str());
    if (!list.empty()) report("not freed when MPI ended: " + list);
}

} // namespace shunt::mpi
