// The client of PMI-1.1's wire protocol, which Flux's RFC 13 specifies. Hydra speaks it, and so does Slurm's plugin
// pmi2. Each request is a line, and the next may follow only when a line has answered it:
//
//   cmd=get kvsname=kvs_71_0 key=PMI_process_mapping
//   cmd=get_result rc=0 value=(vector,(0,2,4))
//
// A value is short and has no spaces, so Shunt stores bytes in hexadecimal, in pieces with the keys KEY.0, KEY.1, ...:
//
//   | digits | + |   ...   | digits | . |        the full stop marks the last piece
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "framework/util/descriptor.hpp"

namespace shunt::pmi {

// What one rank stores, the others can read...
enum class Store : std::uint8_t {
    values, // after the next barrier, from their own host. This is PMI's key-value space
    names,  // at once, from the launcher's first process. This is PMI's name service
};

enum class Server : std::uint8_t { hydra, intel_hydra, slurm, other };

// The descriptor that PMI_FD names, if it leads to another process of this host.
std::optional<int> inherited_socket();

// Asks the launcher to end the job, which needs no greeting first. It neither waits for an answer nor throws.
void send_abort(int socket, int status);

// Each call waits for its answer, and throws Error if the launcher is gone or breaks the protocol. One thread at a time
// may use it, except where a call says otherwise.
class Client {
public:
    // Connects as PMI_FD or PMI_PORT says.
    static Client from_environment();
    // The two ways to begin: on a socket that came with the rank and the size, or on one that the launcher accepted.
    Client(Descriptor socket, int rank, int size);
    Client(Descriptor socket, int id);

    // These are constant.
    int rank() const { return rank_; }
    int size() const { return size_; }
    const std::string& job() const { return job_; } // a name that no other job has
    Server server() const { return server_; }
    int descriptor() const { return socket_.get(); }

    // Nothing if the launcher does not know.
    std::optional<int> application_number();
    std::optional<int> universe_size();
    std::string process_mapping(); // or empty

    // False if the launcher refuses.
    bool put(Store store, const std::string& key, std::string_view bytes);
    std::optional<std::string> get(Store store, const std::string& key);
    void unpublish(const std::string& key);

    // The first one tells the user if it takes long.
    bool barrier();
    void finalize();

    // For a socket that is readable though nothing was asked.
    [[noreturn]] void reject_input();
    // Any thread may call these at any time. They neither wait nor throw.
    void send_abort(int status) const;
    void send_finalize() const;
    void stop_reading() const;

private:
    struct Reply {
        std::map<std::string, std::string> fields;

        std::string text(const std::string& key) const;
        std::optional<int> count(const std::string& key) const;
        bool is_success() const;
    };

    void greet();
    void identify_server();
    bool send_line(std::string line) const;
    std::string receive_line();
    Reply receive(const char* command);
    Reply ask(const std::string& request, const char* command);
    bool put_piece(Store store, const std::string& key, const std::string& text);
    std::optional<std::string> get_piece(Store store, const std::string& key);

    Descriptor socket_;
    std::string input_; // received, and not yet taken
    int rank_ = -1;
    int size_ = -1;
    std::string kvs_name_;
    std::string job_;
    Server server_ = Server::other;
    std::size_t bytes_per_piece_ = 0;
    bool has_entered_barrier_ = false;
};

} // namespace shunt::pmi
