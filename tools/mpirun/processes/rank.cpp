#include "tools/mpirun/processes/rank.hpp"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>

#include "framework/util/status.hpp"
#include "framework/util/text.hpp"

namespace shunt::launch {
namespace {

std::string tag_of(const OutputOptions& options, const RankIdentity& identity, const char* stream) {
    if (options.tag == OutputOptions::Tag::full) return format("[%d,%d]<%s>:", identity.job, identity.rank, stream);
    if (options.tag == OutputOptions::Tag::rank) return format("[%d] ", identity.rank);
    return options.timestamp ? format("<%s>:", stream) : "";
}

// The rank has as many digits as the job's size, so that the files are listed in order.
std::string path_of(const OutputOptions& options, const RankIdentity& identity, const char* stream) {
    const bool in_directory = options.files == OutputOptions::Files::directory;
    const std::string rank = format("%0*d", static_cast<int>(std::to_string(identity.size).size()), identity.rank);
    const std::string job = options.job_in_path ? format("%c%d", in_directory ? '/' : '.', identity.job) : "";
    return options.path + job + (in_directory ? "/rank." + rank + '/' + stream : '.' + rank + '.' + (stream + 3));
}

Descriptor create_file(const std::string& path) {
    std::error_code error;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
    Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (file) return file;
    const int cause = error ? error.value() : errno;
    throw Error(Status::bad_input,
                format("cannot create the output file %s on %s: %s. %s", path.c_str(), this_host_name().c_str(),
                       error_text(cause).c_str(),
                       cause == EMFILE ? "Raise ulimit -n" : "Choose a place that every host can write to"));
}

Descriptor open_stream(Forwarder& forwarder, const OutputOptions& options, const RankIdentity& identity, int number) {
    const char* stream = number == STDOUT_FILENO ? "stdout" : "stderr";
    Forwarder::Route route{
        .destination = number, .tag = tag_of(options, identity, stream), .timestamp = options.timestamp};
    if (options.files != OutputOptions::Files::none) {
        route.path = path_of(options, identity, stream);
        route.file = create_file(route.path);
        if (!options.copy) route.destination = -1;
    }
    return forwarder.open(std::move(route));
}

} // namespace

// Wrapper scripts choose a GPU or a log file by these, and most were written for Open MPI's names or for Hydra's.
// Hydra's two sizes are left out, since programs take those to mean that there is a PMI server.
void name_rank(const RankIdentity& identity, Environment& environment) {
    environment["PMI_RANK"] = std::to_string(identity.rank);
    for (const std::string prefix : {"SHUNT_", "OMPI_COMM_WORLD_"}) {
        environment[prefix + "RANK"] = std::to_string(identity.rank);
        if (identity.size != 0) environment[prefix + "SIZE"] = std::to_string(identity.size);
        if (identity.local_size == 0) continue;
        environment[prefix + "LOCAL_RANK"] = environment["MPI_LOCALRANKID"] = std::to_string(identity.local_rank);
        environment[prefix + "LOCAL_SIZE"] = std::to_string(identity.local_size);
    }
    // Hydra counts a host anew each time that it comes up in the list.
    if (environment.contains("MPI_LOCALNRANKS")) environment["MPI_LOCALNRANKS"] = std::to_string(identity.local_size);
}

RankStreams RankStreams::open(Forwarder& forwarder, const OutputOptions& options, const RankIdentity& identity) {
    RankStreams streams{.output = open_stream(forwarder, options, identity, STDOUT_FILENO),
                        .are_merged = options.merge};
    if (!options.merge) streams.errors = open_stream(forwarder, options, identity, STDERR_FILENO);
    return streams;
}

void RankStreams::give_to(Child& child) const {
    if (output) child.streams[STDOUT_FILENO] = output.get();
    if (errors) child.streams[STDERR_FILENO] = errors.get();
    if (are_merged) child.streams[STDERR_FILENO] = child.streams[STDOUT_FILENO];
}

} // namespace shunt::launch
