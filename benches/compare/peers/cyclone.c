/* Cyclone DDS, reliable and keeping all, with write batching for throughput. Messages are taken in a
   listener on its receive thread, which is its fastest way. */
#include "cyclone.h"
#include "peer.h"
#include <dds/dds.h>

#define TAKE 256

static struct setup setup;
static dds_entity_t participant, writer;

static void on_data(dds_entity_t reader, void *unused) {
    static void *samples[TAKE];
    static Sample storage[TAKE];
    static dds_sample_info_t infos[TAKE];
    if (!samples[0])
        for (int i = 0; i < TAKE; i++) samples[i] = &storage[i];
    for (int count = TAKE; count == TAKE;) {
        count = dds_take(reader, samples, infos, TAKE, TAKE);
        for (int i = 0; i < count; i++)
            if (infos[i].valid_data) on_message(storage[i].bytes._buffer, storage[i].bytes._length);
    }
}

static dds_entity_t topic(enum channel channel, const dds_qos_t *qos) {
    return dds_create_topic(participant, &Sample_desc, channel == FORWARD ? "forward" : "backward", qos, NULL);
}

void peer_open(const struct setup *given) {
    setup = *given;
    participant = dds_create_participant(DDS_DOMAIN_DEFAULT, NULL, NULL);
    require(participant > 0, "create a participant");
    dds_write_set_batch(setup.batch);
    dds_qos_t *qos = dds_create_qos();
    dds_qset_reliability(qos, DDS_RELIABILITY_RELIABLE, DDS_SECS(10));
    dds_qset_history(qos, DDS_HISTORY_KEEP_ALL, 0);
    if (setup.out != NONE) writer = dds_create_writer(participant, topic(setup.out, qos), qos, NULL);
    if (setup.in != NONE) {
        dds_listener_t *listener = dds_create_listener(NULL);
        dds_lset_data_available(listener, on_data);
        require(dds_create_reader(participant, topic(setup.in, qos), qos, listener) > 0, "create a reader");
    }
}

void peer_await_receivers(void) {
    dds_publication_matched_status_t matched = {0};
    while (dds_get_publication_matched_status(writer, &matched) == 0 && (int)matched.current_count < setup.receivers)
        dds_sleepfor(DDS_MSECS(5));
    /* The readers learn of the match separately. */
    dds_sleepfor(DDS_MSECS(150));
}

void peer_send(const void *message, size_t size) {
    Sample sample = {.bytes = {._maximum = size, ._length = size, ._buffer = (uint8_t *)message}};
    require(dds_write(writer, &sample) == 0, "write");
}

void peer_flush(void) { dds_write_flush(writer); }

void peer_poll(void) {
    if (setup.in != NONE) dds_sleepfor(DDS_MSECS(20));
}

void peer_close(void) { dds_delete(participant); }
