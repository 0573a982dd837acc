/* ZeroMQ's publish and subscribe over TCP, set to push back rather than drop. */
#include "peer.h"
#include <stdio.h>
#include <zmq.h>

static struct setup setup;
static void *publisher, *subscriber;

static void set(void *socket, int option, int value) {
    require(zmq_setsockopt(socket, option, &value, sizeof value) == 0, "set an option");
}

static const char *endpoint(enum channel channel) {
    return channel == FORWARD ? "tcp://10.77.0.1:40000" : "tcp://10.77.0.2:40001";
}

void peer_open(const struct setup *given) {
    setup = *given;
    void *context = zmq_ctx_new();
    if (setup.out != NONE) {
        publisher = zmq_socket(context, ZMQ_XPUB);
        set(publisher, ZMQ_XPUB_NODROP, 1);
        set(publisher, ZMQ_XPUB_VERBOSE, 1);
        set(publisher, ZMQ_SNDHWM, 65536);
        require(zmq_bind(publisher, endpoint(setup.out)) == 0, "bind");
    }
    if (setup.in != NONE) {
        subscriber = zmq_socket(context, ZMQ_SUB);
        set(subscriber, ZMQ_RCVHWM, 65536);
        set(subscriber, ZMQ_RCVTIMEO, 50);
        set(subscriber, ZMQ_RECONNECT_IVL, 10);
        zmq_setsockopt(subscriber, ZMQ_SUBSCRIBE, "", 0);
        require(zmq_connect(subscriber, endpoint(setup.in)) == 0, "connect");
    }
}

void peer_await_receivers(void) {
    char subscription[8];
    for (int found = 0; found < setup.receivers; found++) zmq_recv(publisher, subscription, sizeof subscription, 0);
}

void peer_send(const void *message, size_t size) { require(zmq_send(publisher, message, size, 0) >= 0, "send"); }

void peer_flush(void) {}

void peer_poll(void) {
    zmq_msg_t message;
    zmq_msg_init(&message);
    if (subscriber && zmq_msg_recv(&message, subscriber, setup.spin ? ZMQ_DONTWAIT : 0) >= 0)
        on_message(zmq_msg_data(&message), zmq_msg_size(&message));
    zmq_msg_close(&message);
}

void peer_close(void) {}
