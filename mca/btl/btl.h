/* The contract between Shunt (the host) and a transport plugin (a BTL). Plain C, installed as <shunt/btl.h>.
 *
 * A BTL moves fragments over connections. It promises:
 *   - whole fragments, once and in order, on each connection, until the connection fails;
 *   - to report the failure of an endpoint, and to do nothing more about it. It need not know what had arrived;
 *   - to judge a link by what the kernel or the adapter acknowledges, so that a busy peer is not taken for a dead link;
 *   - never to block, and after `close` to touch none of the host's buffers and to say no more of that endpoint.
 * Admitting only the job's processes, choosing and probing lanes, checksums, batching, striping and replay are the
 * host's work. No C++ exception may cross this interface, in either direction.
 *
 * The host makes one call at a time, though not always from the same thread. The BTL makes upcalls only from
 * `progress` and `tick`, and the host never calls the BTL from inside an upcall. Keep state in the objects below, not
 * in globals: tests open a BTL several times in one process.
 *
 * Structures with a `size` grow at their end, and a missing or null member marked optional is not used. */
#ifndef SHUNT_BTL_H
#define SHUNT_BTL_H

#if __has_include("framework/component.h") && __has_include("mca/btl/btl.h")
#include "framework/component.h"
#else
#include "component.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SHUNT_BTL_VERSION = 1,
    SHUNT_BTL_MAX_HEADER = 128,   /* a fragment is a header of 1 to this many bytes, and a payload */
    SHUNT_BTL_MIN_PAYLOAD = 2048, /* the least `max_payload` that a module may have */
    SHUNT_BTL_MAX_ADDRESS = 120,
    SHUNT_BTL_KEY_SIZE = 48
};

typedef struct shunt_btl shunt_btl;                   /* one opened BTL */
typedef struct shunt_btl_endpoint shunt_btl_endpoint; /* one end of a connection; the BTL defines it */
typedef struct shunt_btl_lane shunt_btl_lane;         /* the host's name for an endpoint; opaque to the BTL */

typedef enum shunt_btl_result {
    SHUNT_BTL_DONE,    /* taken; the buffers are the host's again */
    SHUNT_BTL_PENDING, /* taken; `completed` will follow, unless the endpoint fails or is closed first */
    SHUNT_BTL_AGAIN,   /* not taken; the host tries again after `progress`. Also right for a broken endpoint */
    SHUNT_BTL_DECLINED /* optional operations only: not possible this time, so the host does without */
} shunt_btl_result;

typedef enum shunt_btl_cause {
    SHUNT_BTL_BROKEN,  /* the link, the device or the connection failed */
    SHUNT_BTL_REFUSED, /* the peer's host answered that no such process listens */
    SHUNT_BTL_CORRUPT  /* something arrived with a wrong checksum, and was not passed on */
} shunt_btl_cause;

typedef struct shunt_btl_peer {
    int32_t rank; /* or a number from `job_size` up, for a process of another job */
    int32_t same_host;
    const void* address; /* what `address` gave for one of the peer's modules. Check its length before use */
    size_t address_length;
    uint32_t flags; /* of the peer's BTL. Present if the host's `size` includes `has_other_lane` */
} shunt_btl_peer;

typedef struct shunt_btl_host shunt_btl_host;
struct shunt_btl_host {
    uint32_t size;
    int32_t rank, job_size;
    int32_t local_rank, local_size; /* among the job's ranks on this host */
    const char* job;                /* the PMIx namespace */

    /* The checked value of a declared parameter. Booleans read as 0 or 1 and seconds as nanoseconds. */
    int64_t (*parameter_number)(const shunt_btl_host*, const char* name);
    const char* (*parameter_text)(const shunt_btl_host*, const char* name);
    /* Level 0 is a warning that the user always sees; higher levels show as btl_base_verbose rises. */
    void (*log)(const shunt_btl_host*, int level, const char* text);
    /* How far a device ("mlx5_0", "eth0") is from this rank's cores: 0 is nearest, and also stands for unknown. */
    int (*distance)(const shunt_btl_host*, const char* device);

    /* Upcalls. A peer has connected: the endpoint can send at once, and is the host's to close. */
    shunt_btl_lane* (*accepted)(const shunt_btl_host*, shunt_btl_endpoint*);
    /* The endpoint that `connect` returned can now send. Comes before its first `received`. */
    void (*connected)(shunt_btl_lane*);
    /* A whole fragment. Neither part need be aligned, or outlive the call. */
    void (*received)(shunt_btl_lane*, const void* header, size_t header_length, const void* payload, size_t length);
    /* For a BTL that sees a header before its payload: where the payload may be put to save a copy, or NULL.
     * Ask at most once, after all earlier fragments were received, then pass that address to `received`. */
    void* (*place)(shunt_btl_lane*, const void* header, size_t header_length, size_t length);
    /* The `send` or `read` that returned PENDING with this token has finished. In any order. */
    void (*completed)(shunt_btl_lane*, void* token);
    /* The endpoint, connected or not, is of no more use; `close` will follow. `detail` is for the operator. */
    void (*failed)(shunt_btl_lane*, shunt_btl_cause, const char* detail);

    /* This host's ranks outnumber its cores: a peer may not be running, and each `progress` may be the last for a
     * while. */
    int32_t oversubscribed;

    /* Optional upcall, for a BTL about to fail an endpoint for silence alone: whether another lane to that peer is up.
     * If not, failing gains little, so be more patient and ask again with each tick. The host may open one. */
    int (*has_other_lane)(shunt_btl_lane*);

    /* Though the job may be on one host, it is meeting a job on another: see SHUNT_BTL_THIS_HOST_ONLY. Check with
     * SHUNT_BTL_HOST_HAS. */
    int32_t meets_other_hosts;

    /* Upcall, present in every host that calls `begin_close`: the close that returned PENDING is over. The endpoint is
     * gone, and the host's buffers are free. */
    void (*closed)(shunt_btl_lane*);

    /* Optional, and null in a job, so test it before gathering anything. Gives shunt_rails one fact about a device,
     * such as "inline bytes" and what was granted, or SHUNT_BTL_SKIPPED and why. It may be called at any time, `open`
     * included, even if that then refuses. A later value for the same device and name replaces the earlier one. */
    void (*describe)(const shunt_btl_host*, const char* device, const char* name, const char* value);
};

/* The name under which `describe` is told why a device is not among the modules. */
#define SHUNT_BTL_SKIPPED "skipped"

/* One device or port. A module whose link is down is still listed, since the link may come back. */
typedef struct shunt_btl_module {
    const char* device;
    uint32_t exclusivity; /* only the highest that works carries traffic; the others stand by */
    uint32_t preference;  /* among those, the highest carries the ordered stream: its speed in Mbit/s, say */
    uint32_t max_payload; /* the largest that it sends and receives */
    uint32_t eager_limit; /* longer messages wait for their receive; may exceed max_payload */
} shunt_btl_module;

enum {
    /* A connection, once made, lasts as long as both processes. If both ends say so, nothing is kept to replay. */
    SHUNT_BTL_CANNOT_FAIL = 1,
    /* Data cannot change unnoticed between the two processes' memories: it stays within the host, or the hardware
     * checks it from end to end with a CRC. Without this flag the host adds a checksum to every fragment and read.
     * With it, do not copy upcalls out of the host's table during `open`: they may change when that returns. */
    SHUNT_BTL_CHECKS_DATA = 2,
    /* Since the job is on one host, the BTL has left out the modules that lead to others. If the job meets one on
     * another host, the BTL is opened a second time, with `meets_other_hosts` set, to offer those modules alone. */
    SHUNT_BTL_THIS_HOST_ONLY = 4
};

/* How a connection is doing, as the kernel or the adapter sees it, whatever the peer's process is doing. The host sets
 * `size` and zeroes the rest, and the BTL fills in what it knows. Counts and `time_sending` are totals since the
 * connection was made. Times are in nanoseconds. */
typedef struct shunt_btl_health {
    uint32_t size;
    uint32_t packet_size;  /* the most data that one packet carries */
    uint32_t timeouts;     /* retransmission timeouts in a row, since anything was last acknowledged */
    uint32_t peer_is_full; /* the peer's process is not reading, so waiting data says nothing of the link */
    uint64_t packets_sent; /* those with data, including `packets_resent` */
    uint64_t packets_resent;
    uint64_t packets_resent_needlessly; /* the peer has since said that it had them: the rest were lost */
    uint64_t packets_received;          /* those with data */
    uint64_t packets_out_of_order;      /* received after a gap: evidence of loss in the peer's direction of sending */
    uint64_t bytes_acknowledged;
    uint64_t bytes_waiting; /* taken by `send`, and not yet acknowledged */
    int64_t time_sending;   /* with bytes waiting and the peer not full: bytes_acknowledged over this is the rate */
    int64_t round_trip;     /* smoothed */
    int64_t least_round_trip;
    int64_t silent_for; /* how long an acknowledgement has been owed with none heard; 0 if none is owed */
} shunt_btl_health;

/* What a peer needs to read exposed memory. */
typedef struct shunt_btl_key {
    uint64_t words[SHUNT_BTL_KEY_SIZE / 8];
} shunt_btl_key;

struct shunt_btl {
    uint32_t size;
    uint32_t flags;
    const shunt_btl_module* const* modules; /* fixed for the BTL's life */
    uint32_t module_count;
    /* Readable, after `prepare_to_sleep`, when `progress` has work: a connection, a fragment, a completion, a failure,
     * or room after AGAIN. -1 if the BTL has no such descriptor, in which case it is polled. */
    int wait_fd;

    /* Every endpoint has been closed by now. */
    void (*destroy)(shunt_btl*);
    /* Writes up to SHUNT_BTL_MAX_ADDRESS bytes that let a peer connect to the module, and returns their number, or 0
     * if it has no address at present. Peers ask again before they reopen a lane, so it may change. */
    size_t (*address)(shunt_btl*, uint32_t module, void* address);
    /* 0 if the module cannot reach that address. Modules are paired off, highest value first; the pairs left over
     * are tried only when nothing else works. It must open nothing. */
    uint32_t (*reach)(shunt_btl*, uint32_t module, const shunt_btl_peer*);
    /* Starts a connection, which ends in `connected` or, within a few seconds, in `failed`. Any number may exist
     * between two processes, in both directions. NULL only if resources ran out, with errno set. */
    shunt_btl_endpoint* (*connect)(shunt_btl*, uint32_t module, const shunt_btl_peer*, shunt_btl_lane*);
    /* Fragments not yet delivered may be lost. Ends the endpoint's sends, reads and exposures. */
    void (*close)(shunt_btl_endpoint*);
    /* With a token, the BTL may keep using `payload` (never `header`) and return PENDING. Without, it may not. */
    shunt_btl_result (*send)(shunt_btl_endpoint*, const void* header, size_t header_length, const void* payload,
                             size_t length, void* token);
    /* Returns 0 if nothing happened. Called in a tight loop while the BTL has endpoints, else when `wait_fd` is
     * readable and with each tick. */
    int (*progress)(shunt_btl*);

    /* Optional. Timers, about every 10 ms while the host is awake. Returns non-zero if one is running, and the host
     * then keeps ticking. Always called between the last `connect` or accepted `send` and a long sleep. It may do
     * the work of `progress`: what got AGAIN is tried once more before the host sleeps. */
    int (*tick)(shunt_btl*, int64_t monotonic_nanoseconds);
    /* Optional. The host is about to sleep on `wait_fd`: returns for how many milliseconds at most, or -1. */
    int (*prepare_to_sleep)(shunt_btl*);

    /* Optional, all three or none: remote read. `expose` returns DONE or DECLINED. On DONE the peer of this endpoint
     * can read the range with `key` until `withdraw` is called with `*exposure`, or the endpoint is closed. */
    shunt_btl_result (*expose)(shunt_btl_endpoint*, const void* data, size_t length, shunt_btl_key* key,
                               void** exposure);
    void (*withdraw)(shunt_btl_endpoint*, void* exposure);
    /* Copies `length` bytes, from `offset` within an exposed range, to `destination`. Any alignment. */
    shunt_btl_result (*read)(shunt_btl_endpoint*, void* destination, size_t length, const shunt_btl_key*,
                             uint64_t offset, void* token);

    /* Optional. Saves a copy of scattered data. On DONE the host packs the next fragment's payload at `*payload`, and
     * at once calls `send` with that address and these lengths, which must then return DONE. AGAIN is as for `send`.
     * After DECLINED the host packs into its own memory. `length` may be 0. */
    shunt_btl_result (*reserve)(shunt_btl_endpoint*, size_t header_length, size_t length, void** payload);

    /* Optional. How an endpoint that can send is doing. Returns DONE or DECLINED. It may enter the kernel: the host
     * asks from its timers, not for each fragment. */
    shunt_btl_result (*health)(shunt_btl_endpoint*, shunt_btl_health*);

    /* Optional. As `send` with a token, for a payload that stays unchanged for as long as the peer wants it, even after
     * DONE, `completed` or `close`. The BTL may leave its pages with the kernel, and need not learn for how long. */
    shunt_btl_result (*send_stable)(shunt_btl_endpoint*, const void* header, size_t header_length, const void* payload,
                                    size_t length, void* token);

    /* Optional, for a BTL that cannot always stop the device's work for one peer at once. DONE is as `close`. After
     * PENDING the BTL may still use the buffers of the endpoint's sends, reads, exposures and placed payloads, and its
     * only further upcall for the endpoint is `closed`. That must come whatever the link does, and soon, since the long
     * messages in those buffers wait for it. A host that cannot wait calls `close`, which may then block, or fail other
     * endpoints too. */
    shunt_btl_result (*begin_close)(shunt_btl_endpoint*);

    /* Optional. As `send`, when the host will at once offer the endpoint another fragment. The BTL may hold this one
     * back, to hand both to the device together, until that `send`, or until it returns AGAIN. */
    shunt_btl_result (*send_more)(shunt_btl_endpoint*, const void* header, size_t header_length, const void* payload,
                                  size_t length, void* token);
};

/* For BTLs: whether the host has an optional upcall, which it lacks if it was built before that was added. */
#define SHUNT_BTL_HOST_HAS(host, upcall) \
    ((host)->size >= offsetof(shunt_btl_host, upcall) + sizeof((host)->upcall) && (host)->upcall)

/* For hosts: whether a BTL has an optional operation, which it lacks if it was built before that was added. */
#define SHUNT_BTL_HAS(btl, operation) \
    ((btl)->size >= offsetof(shunt_btl, operation) + sizeof((btl)->operation) && (btl)->operation)

typedef struct shunt_btl_refusal {
    int is_error; /* the user must correct something, and the job stops; otherwise the BTL steps aside */
    char reason[508];
} shunt_btl_refusal;

/* A BTL's shunt_component_v1() returns the `base` of one of these, with framework "btl" and SHUNT_BTL_VERSION. */
typedef struct shunt_btl_component {
    shunt_component base;
    /* `host` outlives the BTL. Returns NULL, with a reason, if there is nothing to offer. */
    shunt_btl* (*open)(const shunt_btl_host* host, shunt_btl_refusal*);
} shunt_btl_component;

#ifdef __cplusplus
}
#endif

#endif
