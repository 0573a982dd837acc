/* What a peer implements so that main.c can play the roles of `fanfare perf` over it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum channel { NONE = -1, FORWARD, BACKWARD };

struct setup {
    enum channel out, in;
    int receivers;       /* how many must be there before the first message */
    bool spin;           /* poll without blocking */
    bool batch;          /* throughput matters, and a message may wait for the next */
    const char *address; /* this host's. Hosts are 10.77.0.N, and the source and the ping are host 1. */
};

/* Returns once messages that are sent on `in` will arrive. */
void peer_open(const struct setup *setup);
/* Returns once `receivers` are listening on `out`. */
void peer_await_receivers(void);
/* Waits under back-pressure. */
void peer_send(const void *message, size_t size);
void peer_flush(void);
/* Does some work. Messages reach on_message in here, or on a thread of the peer's own. */
void peer_poll(void);
void peer_close(void);

void on_message(const void *message, size_t size);
void require(bool holds, const char *what);
