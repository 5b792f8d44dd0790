#pragma once

#include <memory>
#include <string_view>

#include "mpi/errhandler.hpp"
#include "mpi/group.hpp"
#include "mpi/info.hpp"

namespace shunt::mpi {

class AttachedBuffer;

class Session : public Handled<Session, MPI_Session, ErrorSource> {
public:
    Ref<Info> hints;
    std::shared_ptr<AttachedBuffer> attached_buffer;
};

void session_init(const Info& hints, Errhandler& errhandler, MPI_Session& result);
void session_finalize(MPI_Session& handle);

int process_set_count();
void process_set_name(int index, int& capacity, char* name);
void process_set_info(Session& session, std::string_view name, MPI_Info& result);
Ref<Group> process_set(Session& session, std::string_view name);
// Null if there is no such set.
Ref<Group> find_process_set(Session* session, std::string_view name);

} // namespace shunt::mpi
