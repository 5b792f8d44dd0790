/* A complete BTL over Unix sockets, to read and to copy. docs/writing-a-btl.md walks through it.
 *
 *     cc -shared -fPIC -O2 $(pkg-config --cflags shunt-btl) btl_unix.c -o mca_btl_unix.so
 *
 * A fragment is one SOCK_SEQPACKET packet: a byte that gives the header's length, the header, and the payload. */
#define _GNU_SOURCE
#include <errno.h>
#include <shunt/btl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_RAILS = 8, MAX_PAYLOAD = 32 * 1024, NAME_LENGTH = 6 /* of a socket that the kernel names */ };

typedef struct unix_btl unix_btl;

struct shunt_btl_endpoint {
    unix_btl* btl;
    enum { LISTENING, CONNECTING, OPEN } state;
    int fd;
    int connect_error;
    shunt_btl_lane* lane;
};

typedef struct {
    char name[NAME_LENGTH];
    unsigned char rail;
} unix_address;

typedef struct {
    shunt_btl_module module;
    shunt_btl_endpoint* listener;
    unix_address address;
    char device[8];
} unix_rail;

struct unix_btl {
    shunt_btl base; /* first, so that the host's pointer is also ours */
    const shunt_btl_host* host;
    const shunt_btl_module* modules[MAX_RAILS];
    unix_rail rails[MAX_RAILS];
    unsigned char packet[1 + SHUNT_BTL_MAX_HEADER + MAX_PAYLOAD];
};

static int watch(shunt_btl_endpoint* endpoint, int operation, uint32_t events) {
    struct epoll_event event = {.events = events, .data.ptr = endpoint};
    return epoll_ctl(endpoint->btl->base.wait_fd, operation, endpoint->fd, &event);
}

static int new_socket(void) {
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void unix_close(shunt_btl_endpoint* endpoint) {
    watch(endpoint, EPOLL_CTL_DEL, 0); /* closing is not enough if a forked child shares the socket */
    close(endpoint->fd);
    free(endpoint);
}

/* Takes over `fd`. A socket that is connecting counts as writable once it has either succeeded or failed. */
static shunt_btl_endpoint* new_endpoint(unix_btl* btl, int fd, int state) {
    if (fd < 0) return NULL;
    shunt_btl_endpoint* endpoint = malloc(sizeof *endpoint);
    if (endpoint != NULL) {
        *endpoint = (shunt_btl_endpoint){.btl = btl, .state = state, .fd = fd};
        if (watch(endpoint, EPOLL_CTL_ADD, state == CONNECTING ? EPOLLOUT : EPOLLIN) == 0) return endpoint;
    }
    close(fd);
    free(endpoint);
    return NULL;
}

static size_t unix_get_address(shunt_btl* base, uint32_t module, void* address) {
    memcpy(address, &((unix_btl*)base)->rails[module].address, sizeof(unix_address));
    return sizeof(unix_address);
}

static uint32_t unix_reach(shunt_btl* base, uint32_t module, const shunt_btl_peer* peer) {
    (void)base;
    if (!peer->same_host || peer->address_length != sizeof(unix_address)) return 0;
    return ((const unix_address*)peer->address)->rail == module;
}

/* The outcome is known at once, but only `progress` may tell it. */
static shunt_btl_endpoint* unix_connect(shunt_btl* base, uint32_t module, const shunt_btl_peer* peer,
                                        shunt_btl_lane* lane) {
    (void)module;
    shunt_btl_endpoint* endpoint = new_endpoint((unix_btl*)base, new_socket(), CONNECTING);
    if (endpoint == NULL) return NULL;
    endpoint->lane = lane;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    memcpy(name.sun_path, peer->address, NAME_LENGTH);
    if (connect(endpoint->fd, (struct sockaddr*)&name, sizeof(sa_family_t) + NAME_LENGTH) != 0) {
        endpoint->connect_error = errno;
    }
    return endpoint;
}

/* The kernel copies the whole packet or none of it, so nothing is ever PENDING and the token has no use. */
static shunt_btl_result unix_send(shunt_btl_endpoint* endpoint, const void* header, size_t header_length,
                                  const void* payload, size_t length, void* token) {
    (void)token;
    unsigned char prefix = (unsigned char)header_length;
    struct iovec parts[] = {{&prefix, 1}, {(void*)header, header_length}, {(void*)payload, length}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    if (sendmsg(endpoint->fd, &message, MSG_NOSIGNAL) >= 0) return SHUNT_BTL_DONE;
    watch(endpoint, EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT); /* wake for room; a broken socket wakes us anyway */
    return SHUNT_BTL_AGAIN;
}

/* All that this BTL does about failover. */
static void fail(shunt_btl_endpoint* endpoint, int error) {
    watch(endpoint, EPOLL_CTL_DEL, 0);
    const shunt_btl_cause cause = error == ECONNREFUSED ? SHUNT_BTL_REFUSED : SHUNT_BTL_BROKEN;
    endpoint->btl->host->failed(endpoint->lane, cause, strerror(error));
}

static void accept_peer(unix_btl* btl, int listener) {
    shunt_btl_endpoint* endpoint = new_endpoint(btl, accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), OPEN);
    if (endpoint != NULL) endpoint->lane = btl->host->accepted(btl->host, endpoint);
}

static void receive_packet(unix_btl* btl, shunt_btl_endpoint* endpoint) {
    const ssize_t size = recv(endpoint->fd, btl->packet, sizeof btl->packet, 0);
    const unsigned char* header = btl->packet + 1;
    const ssize_t header_length = btl->packet[0];
    if (size <= 0) {
        if (size == 0 || errno != EAGAIN) fail(endpoint, size == 0 ? ECONNRESET : errno);
    } else if (header_length == 0 || header_length > SHUNT_BTL_MAX_HEADER || header_length >= size) {
        fail(endpoint, EPROTO); /* anybody can connect, so trust no length */
    } else {
        btl->host->received(endpoint->lane, header, header_length, header + header_length, size - 1 - header_length);
    }
}

static int unix_progress(shunt_btl* base) {
    unix_btl* btl = (unix_btl*)base;
    struct epoll_event events[16];
    const int count = epoll_wait(base->wait_fd, events, 16, 0);
    for (int i = 0; i < count; ++i) {
        shunt_btl_endpoint* endpoint = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) watch(endpoint, EPOLL_CTL_MOD, EPOLLIN);
        if (endpoint->state == LISTENING) {
            accept_peer(btl, endpoint->fd);
        } else if (endpoint->state == OPEN) {
            receive_packet(btl, endpoint);
        } else if (endpoint->connect_error != 0) {
            fail(endpoint, endpoint->connect_error);
        } else {
            endpoint->state = OPEN;
            btl->host->connected(endpoint->lane);
        }
    }
    return count > 0;
}

static void unix_destroy(shunt_btl* base) {
    unix_btl* btl = (unix_btl*)base;
    for (uint32_t i = 0; i < base->module_count; ++i) {
        if (btl->rails[i].listener != NULL) unix_close(btl->rails[i].listener);
    }
    close(base->wait_fd);
    free(btl);
}

/* A real BTL has a module for each device. Here each is a listening socket with a name that the kernel picks. */
static int add_rail(unix_btl* btl) {
    const unsigned char index = (unsigned char)btl->base.module_count++;
    unix_rail* rail = &btl->rails[index];
    snprintf(rail->device, sizeof rail->device, "rail%u", index);
    rail->module = (shunt_btl_module){
        .device = rail->device, .exclusivity = 200, .preference = 1, .max_payload = MAX_PAYLOAD, .eager_limit = 16384};
    btl->modules[index] = &rail->module;

    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof name;
    rail->listener = new_endpoint(btl, new_socket(), LISTENING);
    if (rail->listener == NULL || bind(rail->listener->fd, (struct sockaddr*)&name, sizeof(sa_family_t)) != 0 ||
        listen(rail->listener->fd, SOMAXCONN) != 0 ||
        getsockname(rail->listener->fd, (struct sockaddr*)&name, &length) != 0) {
        return -1;
    }
    memcpy(rail->address.name, name.sun_path, NAME_LENGTH);
    rail->address.rail = index;
    return 0;
}

static shunt_btl* unix_open(const shunt_btl_host* host, shunt_btl_refusal* refusal) {
    const int64_t rails = host->parameter_number(host, "btl_unix_rails");
    unix_btl* btl = calloc(1, sizeof *btl);
    if (btl != NULL) {
        btl->host = host;
        btl->base = (shunt_btl){.size = sizeof(shunt_btl),
                                .modules = btl->modules,
                                .wait_fd = epoll_create1(EPOLL_CLOEXEC),
                                .destroy = unix_destroy,
                                .address = unix_get_address,
                                .reach = unix_reach,
                                .connect = unix_connect,
                                .close = unix_close,
                                .send = unix_send,
                                .progress = unix_progress};
        while (add_rail(btl) == 0) {
            if (btl->base.module_count == rails) return &btl->base;
        }
    }
    snprintf(refusal->reason, sizeof refusal->reason, "cannot listen on a Unix socket: %s", strerror(errno));
    if (btl != NULL) unix_destroy(&btl->base);
    return NULL;
}

const shunt_component* shunt_component_v1(void) {
    static const shunt_parameter parameters[] = {
        {"btl_unix_rails", SHUNT_PARAMETER_INTEGER, "2", "How many sockets stand in for devices.", 1, MAX_RAILS}};
    static const shunt_btl_component component = {.base = {.version = SHUNT_BTL_VERSION,
                                                           .size = sizeof(shunt_btl_component),
                                                           .framework = "btl",
                                                           .name = "unix",
                                                           .description = "An example, over Unix sockets",
                                                           .parameters = parameters,
                                                           .parameter_count = 1},
                                                  .open = unix_open};
    return &component.base;
}
