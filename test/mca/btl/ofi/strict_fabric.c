/* Stands in for libfabric.so.1, and makes the real library's tcp provider as demanding as providers that need hardware.
 * It offers one provider, asks for that one's modes, and ends the process if the BTL breaks a rule of the manual.
 *
 *   STRICT_FABRIC_LIBRARY   the real library
 *   STRICT_FABRIC_PROVIDER  a name from the table below
 *   STRICT_FABRIC_LINK      the network interface to run over, by default lo
 *   STRICT_FABRIC_LOG       a file that gets a line when this is loaded, at the first read, and as a domain closes
 *   STRICT_FABRIC_LOSE      the number of a send from which on the next long one vanishes, though it seems to succeed
 *   STRICT_FABRIC_FAIL      the number of a send from which on the next with a completion fails
 *   STRICT_FABRIC_LOSE_READ if 1, the first read never ends, and only the event queue tells of it, as can happen on efa
 */
#include <dlfcn.h>
#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "strict fabric: the BTL broke a rule: %s\n", #condition), abort()))

enum { BASIC = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, ALL = BASIC | FI_MR_LOCAL | FI_MR_ENDPOINT };

/* The modes of the first four are from their man pages. Their sizes are only typical, and the others are made up. */
static const struct Provider {
    const char* name;
    uint64_t mode;
    int mr_mode;
    size_t key_bytes, name_bytes, inject_bytes, largest_message;
    bool has_descriptor, has_reads;
    int endpoints;
} providers[] =
    {
        {"cxi", 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED, 4, 8, 192, 1U << 31, true, true, 500},
        {"efa", 0, BASIC | FI_MR_LOCAL, 8, 32, 4096, 1U << 31, false, true, 500},
        {"opx", FI_CONTEXT2 | FI_ASYNC_IOV, 0, 2, 16, 16, 1U << 31, false, true, 500},
        {"psm3", FI_CONTEXT, 0, 8, 32, 64, 1U << 31, false, true, 500},
        {"lenient", 0, 0, 8, 8, 64, 1U << 31, true, true, 500},
        {"every-mode", FI_CONTEXT2, ALL, 8, 112, 0, 1U << 31, true, true, 500},
        {"no-reads", FI_CONTEXT, FI_MR_LOCAL, 8, 8, 32, 4096, false, false, 500},
        {"one-endpoint", 0, 0, 8, 8, 64, 1U << 31, true, true, 1},
        {"long-names", 0, 0, 8, 113, 64, 1U << 31, true, true, 500},
        {"raw-keys", 0, FI_MR_RAW, 16, 8, 64, 1U << 31, true, true, 500},
},
  *provider;

static struct {
    __typeof__(&fi_version) version;
    __typeof__(&fi_getinfo) getinfo;
    __typeof__(&fi_dupinfo) dupinfo;
    __typeof__(&fi_freeinfo) freeinfo;
    __typeof__(&fi_fabric) fabric;
    __typeof__(&fi_strerror) strerror;
    struct fi_info *all_info, *info;
    struct fi_ops domain_fid, endpoint_fid, region_fid;
    struct fi_ops_fabric fabric_ops;
    struct fi_ops_domain domain;
    struct fi_ops_mr registration;
    struct fi_ops_av vector;
    struct fi_ops_cq queue;
    struct fi_ops_eq events;
    struct fi_ops_cm naming;
    struct fi_ops_tagged tagged;
    struct fi_ops_rma rma;
} real, strict;

/* Gives an object a table of operations of ours, which begins as a copy of its own. */
#define TAKE_OVER(pointer, table) (real.table = strict.table = *(pointer), (pointer) = &strict.table)

enum { MOST = 4096, SCRIBBLE = 0xa5, ADDRESS_BITS = 48 };

static struct Region {
    struct fid_mr* handle;
    const char *begin, *end;
    uint64_t access;
    struct fid* endpoint;
    bool is_enabled;
} regions[MOST];

static struct Operation {
    void* context;
    struct fid_ep* endpoint;
    struct Region* region;
    bool is_read;
} operations[MOST];

static long sends, refusals, reads, swaps, send_to_lose, send_to_fail;
static int open_domains, open_endpoints, open_regions;
static struct fid_ep* has_sent_to[MOST];
static void* failed_context;
static struct fid_cq* first_queue; /* that of the endpoint for messages */
static struct fid* newest_events;  /* the event queue of the newest endpoint, which is the one for reads */
static struct fid* failed_events;

static bool is_provider(const char* name) {
    return strcmp(provider->name, name) == 0;
}

static bool has_mode(int mr_mode) {
    return (provider->mr_mode & mr_mode) != 0;
}

static void log_line(const char* line) {
    const char* path = getenv("STRICT_FABRIC_LOG");
    FILE* log = path ? fopen(path, "ae") : NULL;
    if (!log) return;
    fprintf(log, "%s\n", line);
    fclose(log);
}

static long number_in(const char* variable) {
    const char* text = getenv(variable);
    return text ? atol(text) : 0;
}

__attribute__((constructor)) static void load(void) {
    const char *path = getenv("STRICT_FABRIC_LIBRARY"), *name = getenv("STRICT_FABRIC_PROVIDER");
    void* library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    for (size_t i = 0; name && i < sizeof providers / sizeof *providers; ++i) {
        if (strcmp(providers[i].name, name) == 0) provider = &providers[i];
    }
    REQUIRE(library && provider);
    real.version = dlsym(library, "fi_version");
    real.getinfo = dlsym(library, "fi_getinfo");
    real.dupinfo = dlsym(library, "fi_dupinfo");
    real.freeinfo = dlsym(library, "fi_freeinfo");
    real.fabric = dlsym(library, "fi_fabric");
    real.strerror = dlsym(library, "fi_strerror");
    send_to_lose = number_in("STRICT_FABRIC_LOSE");
    send_to_fail = number_in("STRICT_FABRIC_FAIL");
    log_line("loaded");
}

/* Memory */

static struct Region* region_of(const void* handle) {
    struct Region* region = regions;
    while (region < regions + MOST && region->handle != handle) ++region;
    REQUIRE(region < regions + MOST);
    return region;
}

static int bind_region(struct fid* handle, struct fid* endpoint, uint64_t flags) {
    REQUIRE(has_mode(FI_MR_ENDPOINT) && endpoint->fclass == FI_CLASS_EP && flags == 0);
    region_of(handle)->endpoint = endpoint;
    return 0;
}

static int enable_region(struct fid* handle, int command, void* argument) {
    struct Region* region = region_of(handle);
    REQUIRE(command == FI_ENABLE && !argument && region->endpoint && !region->is_enabled);
    region->is_enabled = true;
    region->handle->key = ~region->handle->key;
    return 0;
}

static int close_region(struct fid* handle) {
    struct Region* region = region_of(handle);
    for (int i = 0; i < MOST && !has_mode(FI_MR_ENDPOINT); ++i) REQUIRE(operations[i].region != region);
    if (!region->is_enabled) region->handle->key = ~region->handle->key;
    region->handle->mem_desc = NULL;
    *region = (struct Region){0};
    --open_regions;
    return real.region_fid.close(handle);
}

/* The real provider counts from the start of a region. Our keys hold that address, so that a reader can subtract it. */
static int register_memory(struct fid* domain, const void* data, size_t length, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr** out, void* context) {
    static uint64_t serial;
    REQUIRE(length != 0 && offset == 0 && (access & FI_REMOTE_WRITE) == 0);
    if (has_mode(FI_MR_PROV_KEY)) key = (++serial & 0x7fff) << ADDRESS_BITS | (uintptr_t)data;
    REQUIRE(provider->key_bytes == 8 || key >> 8 * provider->key_bytes == 0);
    const int result = real.registration.reg(domain, data, length, access, 0, key, flags, out, context);
    if (result != 0) return result;
    struct Region* region = region_of(NULL);
    *region = (struct Region){*out, data, (const char*)data + length, access, NULL, !has_mode(FI_MR_ENDPOINT)};
    (*out)->mem_desc = region;
    if (!region->is_enabled) (*out)->key = ~(*out)->key; /* of no use until it is enabled */
    TAKE_OVER((*out)->fid.ops, region_fid);
    strict.region_fid.bind = bind_region;
    strict.region_fid.control = enable_region;
    strict.region_fid.close = close_region;
    ++open_regions;
    return 0;
}

/* Operations */

static size_t context_bytes(void) {
    if (provider->mode & FI_CONTEXT2) return sizeof(struct fi_context2);
    return provider->mode & FI_CONTEXT ? sizeof(struct fi_context) : 0;
}

static struct Operation* operation_of(const void* context) {
    for (int i = 0; i < MOST; ++i) {
        if (operations[i].context == context) return &operations[i];
    }
    return NULL;
}

/* Passes `result` on. The context is the provider's until the completion, so it is overwritten. */
static ssize_t posted(ssize_t result, struct fid_ep* endpoint, const void* data, size_t length, struct Region* region,
                      uint64_t access, void* context) {
    REQUIRE(context && !operation_of(context) && length <= provider->largest_message);
    if (has_mode(FI_MR_LOCAL)) {
        REQUIRE(region && region->is_enabled && (region->access & access) != 0);
        REQUIRE((const char*)data >= region->begin && (const char*)data + length <= region->end);
        REQUIRE(!has_mode(FI_MR_ENDPOINT) || region->endpoint == &endpoint->fid);
    }
    if (result != 0) return result;
    *operation_of(NULL) = (struct Operation){context, endpoint, region, access == FI_READ};
    memset(context, SCRIBBLE, context_bytes());
    return 0;
}

static void finished(void* context) {
    struct Operation* operation = operation_of(context);
    REQUIRE(context && operation);
    for (size_t i = 0; i < context_bytes(); ++i) REQUIRE(((unsigned char*)context)[i] == SCRIBBLE);
    *operation = (struct Operation){0};
}

/* A provider may always say "again". */
static bool is_full(void) {
    static unsigned calls;
    return ++calls % 13 == 0 && !is_provider("lenient") && ++refusals;
}

/* The real provider says "again" for ever to a peer that has gone, where an adapter would give up. Its queues are never
 * full here, so after a success it can mean nothing else. */
static ssize_t sent(ssize_t result, struct fid_ep* endpoint, fi_addr_t to) {
    REQUIRE(to < MOST);
    sends += result == 0;
    if (result == 0) has_sent_to[to] = endpoint;
    return result == -FI_EAGAIN && has_sent_to[to] == endpoint ? -FI_EHOSTUNREACH : result;
}

static ssize_t inject(struct fid_ep* endpoint, const void* data, size_t length, fi_addr_t to, uint64_t tag) {
    REQUIRE(length <= provider->inject_bytes);
    if (is_full()) return -FI_EAGAIN;
    return sent(real.tagged.inject(endpoint, data, length, to, tag), endpoint, to);
}

static ssize_t send_tagged(struct fid_ep* endpoint, const void* data, size_t length, void* descriptor, fi_addr_t to,
                           uint64_t tag, void* context) {
    if (is_full()) return -FI_EAGAIN;
    const bool fails = send_to_fail != 0 && sends >= send_to_fail;
    if (fails) failed_context = context, send_to_fail = 0;
    /* A message of no bytes completes like any other, and means nothing. */
    const bool vanishes = send_to_lose != 0 && sends >= send_to_lose && length > 1024;
    const ssize_t result = fails ? 0 : real.tagged.send(endpoint, data, vanishes ? 0 : length, NULL, to, tag, context);
    if (vanishes && result == 0) send_to_lose = 0;
    return posted(sent(result, endpoint, to), endpoint, data, length, descriptor, FI_SEND, context);
}

static ssize_t receive_tagged(struct fid_ep* endpoint, void* data, size_t length, void* descriptor, fi_addr_t from,
                              uint64_t tag, uint64_t ignored, void* context) {
    const ssize_t result =
        is_full() ? -FI_EAGAIN : real.tagged.recv(endpoint, data, length, NULL, from, tag, ignored, context);
    return posted(result, endpoint, data, length, descriptor, FI_RECV, context);
}

static ssize_t read_remote(struct fid_ep* endpoint, void* data, size_t length, void* descriptor, fi_addr_t from,
                           uint64_t address, uint64_t key, void* context) {
    REQUIRE(provider->has_reads);
    if (has_mode(FI_MR_VIRT_ADDR)) address -= key & ((1ULL << ADDRESS_BITS) - 1);
    REQUIRE(address < provider->largest_message);
    if (reads == 0 && number_in("STRICT_FABRIC_LOSE_READ")) {
        ++reads;
        failed_events = newest_events;
        log_line("lost a read");
        return posted(0, endpoint, data, length, descriptor, FI_READ, context);
    }
    const ssize_t result =
        is_full() ? -FI_EAGAIN : real.rma.read(endpoint, data, length, NULL, from, address, key, context);
    if (result == 0 && reads++ == 0) log_line("first read");
    return posted(result, endpoint, data, length, descriptor, FI_READ, context);
}

/* No order of completions was promised, so each batch is reversed. */
static ssize_t read_completions(struct fid_cq* queue, void* out, size_t room) {
    if (failed_context && queue == first_queue) return -FI_EAVAIL;
    struct fi_cq_msg_entry* entries = out;
    const ssize_t count = real.queue.read(queue, out, room);
    for (ssize_t i = 0; i < count; ++i) finished(entries[i].op_context);
    for (ssize_t i = 0; i < count / 2; ++i, ++swaps) {
        const struct fi_cq_msg_entry first = entries[i];
        entries[i] = entries[count - 1 - i];
        entries[count - 1 - i] = first;
    }
    return count;
}

static ssize_t read_failure(struct fid_cq* queue, struct fi_cq_err_entry* entry, uint64_t flags) {
    ssize_t result = 1;
    if (failed_context && queue == first_queue) {
        *entry = (struct fi_cq_err_entry){.op_context = failed_context, .err = FI_EHOSTUNREACH, .prov_errno = 15};
        failed_context = NULL;
    } else {
        result = real.queue.readerr(queue, entry, flags);
    }
    if (result == 1 && entry->op_context) finished(entry->op_context);
    return result;
}

static ssize_t read_event_failure(struct fid_eq* queue, struct fi_eq_err_entry* entry, uint64_t flags) {
    if (&queue->fid != failed_events) return real.events.readerr(queue, entry, flags);
    failed_events = NULL;
    *entry = (struct fi_eq_err_entry){.err = FI_EHOSTUNREACH, .prov_errno = 15};
    return sizeof *entry;
}

/* Names. Ours are the port, the IP address and padding, so that they mean nothing as socket addresses. */

static int get_name(struct fid* endpoint, void* name, size_t* length) {
    struct sockaddr_in socket;
    size_t socket_length = sizeof socket;
    REQUIRE(*length >= provider->name_bytes && real.naming.getname(endpoint, &socket, &socket_length) == 0);
    memset(name, SCRIBBLE, *length = provider->name_bytes);
    memcpy(name, &socket.sin_port, sizeof socket.sin_port);
    memcpy((char*)name + sizeof socket.sin_port, &socket.sin_addr, sizeof socket.sin_addr);
    return 0;
}

static int insert_name(struct fid_av* vector, const void* name, size_t count, fi_addr_t* out, uint64_t flags,
                       void* context) {
    struct sockaddr_in socket = {.sin_family = AF_INET};
    REQUIRE(count == 1 && ((const unsigned char*)name)[provider->name_bytes - 1] == SCRIBBLE);
    memcpy(&socket.sin_port, name, sizeof socket.sin_port);
    memcpy(&socket.sin_addr, (const char*)name + sizeof socket.sin_port, sizeof socket.sin_addr);
    return real.vector.insert(vector, &socket, 1, out, flags, context);
}

/* Opening and closing */

static int bind_endpoint(struct fid* endpoint, struct fid* object, uint64_t flags) {
    if (object->fclass != FI_CLASS_EQ) return real.endpoint_fid.bind(endpoint, object, flags);
    newest_events = object;
    TAKE_OVER(((struct fid_eq*)object)->ops, events);
    strict.events.readerr = read_event_failure;
    return 0;
}

/* efa aborts at a failure that it has no event queue to report to. */
static int control_endpoint(struct fid* endpoint, int command, void* argument) {
    REQUIRE(command != FI_ENABLE || newest_events || !is_provider("efa"));
    return real.endpoint_fid.control(endpoint, command, argument);
}

/* Up to libfabric 1.17, the real provider crashes if it is closed in the middle of a read's data. Left open, it makes
 * no more progress, which is as good. The tests on "lenient" control progress, and never close at such a moment. */
static int close_endpoint(struct fid* endpoint) {
    bool is_reading = false;
    for (int i = 0; i < MOST; ++i) {
        REQUIRE(regions[i].endpoint != endpoint);
        if (has_sent_to[i] == (struct fid_ep*)endpoint) has_sent_to[i] = NULL;
        if (operations[i].endpoint != (struct fid_ep*)endpoint) continue;
        is_reading |= operations[i].is_read;
        operations[i] = (struct Operation){0};
    }
    --open_endpoints;
    if (is_reading && real.version() < FI_VERSION(1, 18) && !is_provider("lenient")) return 0;
    return real.endpoint_fid.close(endpoint);
}

static int open_endpoint(struct fid_domain* domain, struct fi_info* info, struct fid_ep** out, void* context) {
    REQUIRE(info->mode == provider->mode);
    /* Up to libfabric 2.0, opx would not complete reads. */
    REQUIRE((info->tx_attr->op_flags & FI_COMPLETION) != 0 || !is_provider("opx"));
    newest_events = NULL;
    if (open_endpoints == provider->endpoints) return -FI_EBUSY;
    const int result = real.domain.endpoint(domain, real.info, out, context);
    if (result != 0) return result;
    TAKE_OVER((*out)->fid.ops, endpoint_fid);
    TAKE_OVER((*out)->cm, naming);
    TAKE_OVER((*out)->tagged, tagged);
    TAKE_OVER((*out)->rma, rma);
    strict.endpoint_fid.bind = bind_endpoint;
    strict.endpoint_fid.control = control_endpoint;
    strict.endpoint_fid.close = close_endpoint;
    strict.naming.getname = get_name;
    /* Any other way to move data would go unchecked, and so is left null. */
    strict.tagged = (struct fi_ops_tagged){.recv = receive_tagged, .send = send_tagged, .inject = inject};
    strict.rma = (struct fi_ops_rma){.read = read_remote};
    ++open_endpoints;
    return 0;
}

static int open_queue(struct fid_domain* domain, struct fi_cq_attr* attributes, struct fid_cq** out, void* context) {
    REQUIRE(attributes->format == FI_CQ_FORMAT_MSG);
    if (attributes->wait_obj != FI_WAIT_NONE && !provider->has_descriptor) return -FI_ENOSYS;
    const int result = real.domain.cq_open(domain, attributes, out, context);
    if (result != 0) return result;
    if (!first_queue) first_queue = *out;
    TAKE_OVER((*out)->ops, queue);
    strict.queue.read = read_completions;
    strict.queue.readerr = read_failure;
    return 0;
}

static int open_vector(struct fid_domain* domain, struct fi_av_attr* attributes, struct fid_av** out, void* context) {
    const int result = real.domain.av_open(domain, attributes, out, context);
    if (result != 0) return result;
    TAKE_OVER((*out)->ops, vector);
    strict.vector.insert = insert_name;
    return 0;
}

static int close_domain(struct fid* domain) {
    REQUIRE(--open_domains != 0 || (open_endpoints == 0 && open_regions == 0));
    char line[128];
    snprintf(line, sizeof line, "sends %ld refusals %ld swaps %ld reads %ld", sends, refusals, swaps, reads);
    log_line(line);
    return real.domain_fid.close(domain);
}

static int open_domain(struct fid_fabric* fabric, struct fi_info* info, struct fid_domain** out, void* context) {
    REQUIRE(info->domain_attr->mr_mode == provider->mr_mode);
    const int result = real.fabric_ops.domain(fabric, real.info, out, context);
    if (result != 0) return result;
    TAKE_OVER((*out)->fid.ops, domain_fid);
    TAKE_OVER((*out)->ops, domain);
    TAKE_OVER((*out)->mr, registration);
    strict.domain_fid.close = close_domain;
    strict.domain.av_open = open_vector;
    strict.domain.cq_open = open_queue;
    strict.domain.endpoint = open_endpoint;
    strict.registration.reg = register_memory;
    ++open_domains;
    return 0;
}

static void rename_to(char** name, const char* text) {
    free(*name);
    *name = strdup(text);
}

static int find_real_provider(uint32_t version, const struct fi_info* hints) {
    struct fi_info* real_hints = real.dupinfo(hints);
    rename_to(&real_hints->fabric_attr->prov_name, "tcp");
    real_hints->addr_format = FI_SOCKADDR_IN;
    real_hints->mode = real_hints->domain_attr->mr_mode = 0;
    const int result = real.getinfo(version, NULL, NULL, 0, real_hints, &real.all_info);
    real.freeinfo(real_hints);
    const char* link = getenv("STRICT_FABRIC_LINK");
    real.info = real.all_info;
    while (real.info && strcmp(real.info->domain_attr->name, link ? link : "lo") != 0) real.info = real.info->next;
    REQUIRE(real.info);
    return result;
}

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags, const struct fi_info* hints,
               struct fi_info** out) {
    REQUIRE(!node && !service && flags == 0 && hints->ep_attr->type == FI_EP_RDM);
    if (strcmp(hints->fabric_attr->prov_name, provider->name) != 0 || (provider->mode & ~hints->mode) != 0 ||
        (provider->mr_mode & ~hints->domain_attr->mr_mode) != 0 || (hints->caps & FI_RMA && !provider->has_reads) ||
        hints->domain_attr->data_progress == FI_PROGRESS_AUTO ||
        (!real.info && find_real_provider(version, hints) != 0)) {
        return -FI_ENODATA;
    }
    struct fi_info* info = *out = real.dupinfo(real.info);
    char domain[32];
    snprintf(domain, sizeof domain, "%s0", provider->name);
    rename_to(&info->domain_attr->name, domain);
    rename_to(&info->fabric_attr->prov_name, provider->name);
    info->caps = hints->caps;
    info->mode = provider->mode;
    info->addr_format = FI_FORMAT_UNSPEC;
    info->domain_attr->mr_mode = provider->mr_mode;
    info->domain_attr->mr_key_size = provider->key_bytes;
    info->domain_attr->cq_data_size = 0;
    info->ep_attr->protocol = FI_PROTO_UNSPEC;
    info->ep_attr->max_msg_size = provider->largest_message;
    info->tx_attr->op_flags = hints->tx_attr->op_flags;
    info->tx_attr->inject_size = provider->inject_bytes;
    info->rx_attr->size = 48;
    return 0;
}

int fi_fabric(struct fi_fabric_attr* attributes, struct fid_fabric** out, void* context) {
    REQUIRE(strcmp(attributes->prov_name, provider->name) == 0);
    const int result = real.fabric(real.info->fabric_attr, out, context);
    if (result != 0) return result;
    TAKE_OVER((*out)->ops, fabric_ops);
    strict.fabric_ops.domain = open_domain;
    return 0;
}

uint32_t fi_version(void) {
    return real.version();
}

struct fi_info* fi_dupinfo(const struct fi_info* info) {
    return real.dupinfo(info);
}

void fi_freeinfo(struct fi_info* info) {
    real.freeinfo(info);
}

const char* fi_strerror(int error) {
    return real.strerror(error);
}
