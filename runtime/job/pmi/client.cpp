#include "runtime/job/pmi/client.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "framework/util/diagnostics.hpp"
#include "framework/util/process.hpp"
#include "framework/util/status.hpp"
#include "framework/util/text.hpp"
#include "runtime/job/port_name.hpp"

namespace shunt::pmi {
namespace {

// Slurm reads a request into 1024 bytes, whatever it says of a value's length. This leaves room for the rest of it.
constexpr int longest_value_and_kvs_name = 900;
constexpr std::size_t longest_reply = 1 << 20;

constexpr int seconds_before_report = 60;

constexpr char more_pieces = '+';
constexpr char last_piece = '.';

[[noreturn]] void launcher_is_gone() {
    throw Error(Status::failed, "the launcher is gone");
}

[[noreturn]] void reject(const std::string& line, const char* expected) {
    throw Error(Status::failed,
                format("the launcher does not keep to PMI: it sent \"%.200s\" in place of %s", line.c_str(), expected));
}

int count_in(const char* variable) {
    const std::string text = environment_variable(variable);
    if (const std::optional<int> count = parse_count(text)) return *count;
    throw Error(Status::bad_input, format("%s is '%s', where a PMI launcher such as Hydra puts a number. If none "
                                          "started this process, unset its PMI_ variables",
                                          variable, text.c_str()));
}

Descriptor connect_to(const std::string& address) {
    const std::size_t colon = address.rfind(':');
    const std::string host = address.substr(0, colon), port = address.substr(colon + 1);
    const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const int error = getaddrinfo(host.c_str(), port.c_str(), &wanted, &found);
    const SocketAddress candidates(found);
    std::string cause = gai_strerror(error);
    for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
        Descriptor socket(::socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
        if (socket && connect(socket.get(), one->ai_addr, one->ai_addrlen) == 0) return socket;
        cause = error_text(errno);
    }
    throw Error(Status::failed, format("cannot reach the launcher at %s: %s. If no launcher such as Hydra started this "
                                       "process, unset PMI_PORT",
                                       address.c_str(), cause.c_str()));
}

// The launcher may have left the socket nonblocking.
bool should_retry(int socket, short event) {
    pollfd wanted{socket, event, 0};
    if (errno != EAGAIN) return errno == EINTR;
    poll(&wanted, 1, -1);
    return true;
}

bool send_line_to(int socket, std::string line) {
    line += '\n';
    for (std::string_view rest = line; !rest.empty();) {
        const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
        if (sent >= 0)
            rest.remove_prefix(sent);
        else if (!should_retry(socket, POLLOUT))
            return false;
    }
    return true;
}

std::string to_hexadecimal(std::string_view bytes) {
    constexpr char digits[] = "0123456789abcdef";
    std::string text;
    for (const unsigned char byte : bytes) text += {digits[byte >> 4], digits[byte & 15]};
    return text;
}

bool append_from_hexadecimal(std::string& bytes, std::string_view text) {
    for (; text.size() >= 2; text.remove_prefix(2)) {
        unsigned char byte = 0;
        const char digits[] = {text[0], text[1]};
        if (std::from_chars(digits, std::end(digits), byte, 16).ptr != std::end(digits)) return false;
        bytes += static_cast<char>(byte);
    }
    return text.empty();
}

std::string key_of_piece(const std::string& key, std::size_t piece) {
    return format("%s.%zu", key.c_str(), piece);
}

} // namespace

// If the descriptor was closed on the way here, the program may have opened a socket of its own in that place.
std::optional<int> inherited_socket() {
    const std::optional<int> number = parse_count(environment_variable("PMI_FD"));
    ucred creator{};
    socklen_t length = sizeof creator;
    const bool is_socket = number && getsockopt(*number, SOL_SOCKET, SO_PEERCRED, &creator, &length) == 0;
    const bool is_local = creator.uid != static_cast<uid_t>(-1);
    return is_socket && is_local && creator.pid != getpid() ? number : std::nullopt;
}

void send_abort(int socket, int status) {
    send_line_to(socket, format("cmd=abort exitcode=%d", status));
}

std::string Client::Reply::text(const std::string& key) const {
    const auto field = fields.find(key);
    return field == fields.end() ? "" : field->second;
}

std::optional<int> Client::Reply::count(const std::string& key) const {
    return parse_count(text(key));
}

// Slurm's name service answers with "info" alone.
bool Client::Reply::is_success() const {
    return (!fields.contains("rc") || text("rc") == "0") && text("info") != "fail";
}

Client Client::from_environment() {
    if (const std::optional<int> socket = inherited_socket()) {
        const int rank = count_in("PMI_RANK"), size = count_in("PMI_SIZE");
        fcntl(*socket, F_SETFD, FD_CLOEXEC);
        return {Descriptor(*socket), rank, size};
    }
    if (const std::string address = environment_variable("PMI_PORT"); !address.empty()) {
        const int id = count_in("PMI_ID");
        return {connect_to(address), id};
    }
    throw Error(
        Status::failed,
        format("PMI_FD says that descriptor %s leads to a launcher such as Hydra, but it is not an open socket. "
               "Whatever runs this program must leave it open. To run as a job of one, unset PMI_FD and PMI_SIZE",
               environment_variable("PMI_FD").c_str()));
}

Client::Client(Descriptor socket, int rank, int size) : socket_(std::move(socket)), rank_(rank), size_(size) {
    greet();
}

// The RFC does not have this exchange. Hydra answers with four lines, of which three set the size, the rank and a flag.
Client::Client(Descriptor socket, int id) : socket_(std::move(socket)) {
    ask(format("cmd=initack pmiid=%d", id), "initack");
    for (int line = 0; line < 3; ++line) {
        const Reply setting = receive("set");
        rank_ = setting.count("rank").value_or(rank_);
        size_ = setting.count("size").value_or(size_);
    }
    greet();
}

void Client::greet() {
    if (rank_ < 0 || rank_ >= size_)
        throw Error(Status::failed, format("the launcher says that this is rank %d of %d", rank_, size_));
    Reply greeting;
    try {
        greeting = ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
    } catch (const Error& error) {
        throw Error(Status::failed, format("%s, or has served another MPI program as this rank. Under Hydra and srun "
                                           "--mpi=pmi2, start each MPI program with a command of its own",
                                           error.what()));
    }
    if (!greeting.is_success() || greeting.count("pmi_version").value_or(1) != 1)
        throw Error(Status::failed, "the launcher refuses version 1 of PMI. Use Hydra, srun or Shunt's mpirun");

    const int longest_value = ask("cmd=get_maxes", "maxes").count("vallen_max").value_or(0) - 1; // it counts a null
    kvs_name_ = ask("cmd=get_my_kvsname", "my_kvsname").text("kvsname");
    const int room = std::min(longest_value, longest_value_and_kvs_name - static_cast<int>(kvs_name_.size()));
    if (kvs_name_.empty() || room < 3)
        throw Error(Status::failed, "the launcher has no key-value space of PMI. Use Hydra, srun or Shunt's mpirun");
    bytes_per_piece_ = (room - 1) / 2;
    identify_server();
}

// Slurm's key-value space is named JOB.STEP, and that of Intel's Hydra after a process id alone.
void Client::identify_server() {
    const std::string intel_id = environment_variable("I_MPI_HYDRA_UUID");
    if (kvs_name_.starts_with("kvs_")) server_ = intel_id.empty() ? Server::hydra : Server::intel_hydra;
    if (kvs_name_.find_first_not_of("0123456789.") == std::string::npos && std::ranges::count(kvs_name_, '.') == 1)
        server_ = Server::slurm;
    job_ = (server_ == Server::slurm ? "slurm.pmi2." : "pmi.") + kvs_name_;
    if (server_ == Server::intel_hydra) job_ += '.' + intel_id;
}

std::optional<int> Client::application_number() {
    return ask("cmd=get_appnum", "appnum").count("appnum");
}

std::optional<int> Client::universe_size() {
    return ask("cmd=get_universe_size", "universe_size").count("size");
}

std::string Client::process_mapping() {
    return get_piece(Store::values, "PMI_process_mapping").value_or("");
}

// The first piece goes last, so that whoever finds it finds them all.
bool Client::put(Store store, const std::string& key, std::string_view bytes) {
    const std::size_t pieces = std::max<std::size_t>((bytes.size() + bytes_per_piece_ - 1) / bytes_per_piece_, 1);
    for (std::size_t piece = pieces; piece-- > 0;) {
        const std::string digits = to_hexadecimal(bytes.substr(piece * bytes_per_piece_, bytes_per_piece_));
        if (!put_piece(store, key_of_piece(key, piece), digits + (piece + 1 == pieces ? last_piece : more_pieces)))
            return false;
    }
    return true;
}

std::optional<std::string> Client::get(Store store, const std::string& key) {
    std::string bytes;
    for (std::size_t piece = 0;; ++piece) {
        const std::optional<std::string> text = get_piece(store, key_of_piece(key, piece));
        if (!text) return std::nullopt;
        const bool is_marked = text->ends_with(last_piece) || text->ends_with(more_pieces);
        if (!is_marked || !append_from_hexadecimal(bytes, std::string_view(*text).substr(0, text->size() - 1)))
            reject(*text, "the value that was stored");
        if (text->ends_with(last_piece)) return bytes;
    }
}

// Hydra's answer does not always say whether it has withdrawn the name.
void Client::unpublish(const std::string& key) {
    for (std::size_t piece = 0; get_piece(Store::names, key_of_piece(key, piece)); ++piece)
        ask("cmd=unpublish_name service=" + key_of_piece(key, piece), "unpublish_result");
}

bool Client::put_piece(Store store, const std::string& key, const std::string& text) {
    if (store == Store::names)
        return ask("cmd=publish_name service=" + key + " port=" + text, "publish_result").is_success();
    return ask("cmd=put kvsname=" + kvs_name_ + " key=" + key + " value=" + text, "put_result").is_success();
}

std::optional<std::string> Client::get_piece(Store store, const std::string& key) {
    const Reply reply = store == Store::names ? ask("cmd=lookup_name service=" + key, "lookup_result")
                                              : ask("cmd=get kvsname=" + kvs_name_ + " key=" + key, "get_result");
    const std::string text = reply.text(store == Store::names ? "port" : "value");
    return reply.is_success() && !text.empty() ? std::optional(text) : std::nullopt;
}

bool Client::barrier() {
    if (!send_line("cmd=barrier_in")) launcher_is_gone();
    pollfd answer{socket_.get(), POLLIN, 0};
    if (!std::exchange(has_entered_barrier_, true) && poll(&answer, 1, seconds_before_report * 1000) == 0) {
        report_for_host(format(
            "has waited %d s for the other ranks. At least one has not called MPI_Init, or has failed before it could",
            seconds_before_report));
    }
    return receive("barrier_out").is_success();
}

void Client::finalize() {
    ask("cmd=finalize", "finalize_ack");
}

void Client::reject_input() {
    reject(receive_line(), "nothing");
}

void Client::send_abort(int status) const {
    pmi::send_abort(socket_.get(), status);
}

void Client::send_finalize() const {
    send_line("cmd=finalize");
}

void Client::stop_reading() const {
    shutdown(socket_.get(), SHUT_RD);
}

bool Client::send_line(std::string line) const {
    return send_line_to(socket_.get(), std::move(line));
}

std::string Client::receive_line() {
    while (input_.find('\n') == std::string::npos) {
        if (input_.size() > longest_reply) reject(input_, "a line");
        char block[4096];
        const ssize_t length = recv(socket_.get(), block, sizeof block, 0);
        if (length > 0)
            input_.append(block, length);
        else if (length == 0 || !should_retry(socket_.get(), POLLIN))
            launcher_is_gone();
    }
    const std::string line = input_.substr(0, input_.find('\n'));
    input_.erase(0, line.size() + 1);
    return line;
}

Client::Reply Client::receive(const char* command) {
    const std::string line = receive_line();
    Reply reply;
    for (const std::string& word : split_list(line, ' ')) {
        if (const std::size_t equals = word.find('='); equals != std::string::npos)
            reply.fields.emplace(word.substr(0, equals), word.substr(equals + 1));
    }
    if (reply.text("cmd") != command) reject(line, command);
    return reply;
}

Client::Reply Client::ask(const std::string& request, const char* command) {
    if (!send_line(request)) launcher_is_gone();
    return receive(command);
}

} // namespace shunt::pmi
