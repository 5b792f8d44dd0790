/* The example BTL with one fault planted in it, chosen by btl_broken_fault, for shunt_btl_check to find. */
#define shunt_component_v1 example_component
#include "../../../contrib/example-btl/btl_unix.c" /* NOLINT(bugprone-suspicious-include): it has no header */
#undef shunt_component_v1

#include <fcntl.h>

static const char* fault;
static const shunt_btl_host* real_host;
static shunt_btl_host tampered_host;
static shunt_btl sound; /* the operations as the example gave them */
static unsigned fragments;
static unsigned refusals;

/* What a fault puts off until the next round of progress. */
static struct {
    shunt_btl_endpoint* endpoint;
    shunt_btl_lane* lane;
    const void* header;
    size_t header_length;
    const char* payload;
    void* token;
} held;

static int planted(const char* name) {
    return strcmp(fault, name) == 0;
}

static shunt_btl_lane* on_accepted(const shunt_btl_host* host, shunt_btl_endpoint* endpoint) {
    (void)host;
    return real_host->accepted(real_host, endpoint);
}

static void on_connected(shunt_btl_lane* lane) {
    if (!planted("no-connected")) real_host->connected(lane);
}

static void on_failed(shunt_btl_lane* lane, shunt_btl_cause cause, const char* detail) {
    if (!planted("silent-failure")) real_host->failed(lane, planted("wrong-cause") ? SHUNT_BTL_REFUSED : cause, detail);
}

static void on_received(shunt_btl_lane* lane, const void* header, size_t header_length, const void* payload,
                        size_t length) {
    ++fragments;
    if (planted("drop") && fragments == 100) return;
    if (planted("duplicate") && fragments == 100) real_host->received(lane, header, header_length, payload, length);
    if (planted("corrupt") && length == MAX_PAYLOAD) ((char*)payload)[length - 1] ^= 1;
    if (strncmp(fault, "place-", 6) == 0) {
        char* place = real_host->place(lane, header, header_length, length);
        if (planted("place-twice")) real_host->place(lane, header, header_length, length);
        if (place != NULL && planted("place-overrun")) payload = memcpy(place, payload, length), place[length] = 0;
    }
    real_host->received(lane, header, header_length, payload, length);
}

static uint32_t broken_reach(shunt_btl* base, uint32_t module, const shunt_btl_peer* peer) {
    if (planted("trusts-address")) return ((const unix_address*)peer->address)->rail == module;
    if (planted("reach-opens") && peer->address_length == 3) new_socket();
    return sound.reach(base, module, peer);
}

static shunt_btl_endpoint* broken_connect(shunt_btl* base, uint32_t module, const shunt_btl_peer* peer,
                                          shunt_btl_lane* lane) {
    if (planted("early-upcall")) real_host->connected(lane);
    return sound.connect(base, module, peer, lane);
}

static shunt_btl_result broken_send(shunt_btl_endpoint* endpoint, const void* header, size_t header_length,
                                    const void* payload, size_t length, void* token) {
    if (planted("crash") && length == 200) abort();
    if (planted("blocks")) fcntl(endpoint->fd, F_SETFL, 0);
    if (planted("scribbles") && token != NULL && length > 0) *(char*)payload = 0;
    if (planted("keeps-header")) {
        if (held.endpoint != NULL || length > 0) return SHUNT_BTL_AGAIN;
        held.endpoint = endpoint, held.header = header, held.header_length = header_length;
        return SHUNT_BTL_DONE;
    }
    const shunt_btl_result result = sound.send(endpoint, header, header_length, payload, length, token);
    if (result == SHUNT_BTL_AGAIN) {
        if (planted("no-room-event")) watch(endpoint, EPOLL_CTL_MOD, EPOLLIN);
        if (planted("impatient") && ++refusals == 2) held.lane = endpoint->lane;
        return result;
    }
    if (planted("pending-without-token")) return SHUNT_BTL_PENDING;
    if (token == NULL || length == 0) return result;
    held.payload = planted("touch-after-close") && length > 30000 ? payload : NULL;
    if (held.payload != NULL || planted("never-completes")) return SHUNT_BTL_PENDING;
    return result;
}

static void broken_close(shunt_btl_endpoint* endpoint) {
    if (planted("upcall-after-close")) held.lane = endpoint->lane;
    if (planted("touch-after-close")) held.token = (void*)held.payload;
    if (planted("leaks-endpoint")) new_socket();
    sound.close(endpoint);
}

static shunt_btl_result broken_begin_close(shunt_btl_endpoint* endpoint) {
    if (planted("closing-upcall")) held.lane = endpoint->lane;
    return SHUNT_BTL_PENDING;
}

static int broken_progress(shunt_btl* base) {
    if (held.endpoint != NULL) sound.send(held.endpoint, held.header, held.header_length, NULL, 0, NULL);
    if (held.lane != NULL) real_host->failed(held.lane, SHUNT_BTL_BROKEN, "planted");
    if (held.token != NULL) fragments += *(volatile char*)held.token;
    held.endpoint = NULL, held.lane = NULL;
    return sound.progress(base);
}

static shunt_btl_result expose_nothing(shunt_btl_endpoint* endpoint, const void* data, size_t length,
                                       shunt_btl_key* key, void** exposure) {
    (void)endpoint, (void)data, (void)length, (void)key, (void)exposure;
    return SHUNT_BTL_DONE;
}

static void withdraw_nothing(shunt_btl_endpoint* endpoint, void* exposure) {
    (void)endpoint, (void)exposure;
}

static shunt_btl_result read_zeros(shunt_btl_endpoint* endpoint, void* destination, size_t length,
                                   const shunt_btl_key* key, uint64_t offset, void* token) {
    (void)endpoint, (void)key, (void)offset, (void)token;
    memset(destination, 0, length);
    return SHUNT_BTL_DONE;
}

static shunt_btl_result wrong_health(shunt_btl_endpoint* endpoint, shunt_btl_health* health) {
    (void)endpoint;
    if (planted("health-falls")) health->packets_sent = 1000 - ++refusals;
    if (planted("health-silent")) health->silent_for = 3600000000000;
    if (planted("health-overrun")) health[1].size = 0;
    return SHUNT_BTL_DONE;
}

/* The host's table is kept in a global, which is itself the fault that a second instance shows. */
static shunt_btl* broken_open(const shunt_btl_host* host, shunt_btl_refusal* refusal) {
    fault = host->parameter_text(host, "btl_broken_fault");
    real_host = host;
    if (planted("refuses")) return strcpy(refusal->reason, "planted"), NULL;
    shunt_btl* base = unix_open(host, refusal);
    if (base == NULL) return NULL;
    tampered_host = *host;
    tampered_host.accepted = on_accepted;
    tampered_host.connected = on_connected;
    tampered_host.received = on_received;
    tampered_host.failed = on_failed;
    ((unix_btl*)base)->host = &tampered_host;
    sound = *base;
    base->reach = broken_reach;
    base->connect = broken_connect;
    base->send = broken_send;
    base->close = broken_close;
    base->progress = broken_progress;
    if (planted("small-payload")) ((unix_btl*)base)->rails[0].module.max_payload = 100;
    if (planted("unknown-flag")) base->flags = 64;
    if (planted("copies-upcalls")) base->flags = SHUNT_BTL_CHECKS_DATA, tampered_host.received = host->received;
    if (strncmp(fault, "health-", 7) == 0) base->health = wrong_health;
    if (strncmp(fault, "closing-", 8) == 0) base->begin_close = broken_begin_close;
    if (planted("leaks-btl")) new_socket();
    if (planted("wrong-read"))
        base->expose = expose_nothing, base->withdraw = withdraw_nothing, base->read = read_zeros;
    return base;
}

__attribute__((visibility("default"))) const shunt_component* shunt_component_v1(void) {
    static const shunt_parameter parameters[] = {
        {"btl_broken_fault", SHUNT_PARAMETER_TEXT, "none", "Which fault to plant.", 0, 0},
        {"btl_unix_rails", SHUNT_PARAMETER_INTEGER, "1", "As in the example.", 1, 1}};
    static shunt_btl_component component;
    component = *(const shunt_btl_component*)example_component();
    component.base.name = "broken";
    component.base.parameters = parameters;
    component.base.parameter_count = 2;
    component.open = broken_open;
    return &component.base;
}
