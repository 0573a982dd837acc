//! Carries a supplier's history to one consumer, on a unicast stream of its own.
//!
//! The consumer's live events start where it joined, and wait at its gate. It asks for what was kept from
//! before that point, so there is neither a gap nor a repeat, and no other consumer sees any of this.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::receiver::{Packet, Receiver, Room};
use fanfare_multicast::seal::{KeyScope, KeyScopes};
use fanfare_multicast::sender::{self, Appender, Joiner, Sender, Start};
use fanfare_multicast::wire::{Credit, Heartbeat, Naks, Status};
use fanfare_multicast::{Network, NodeId, Now, PacketNumber, Sequence, StreamId};

use super::inlet::makes_progress;
use super::message::Message;
use super::timers::{Task, Timer};
use super::{Context, Engine, history};
use crate::base::ids::ConsumerIndex;
use crate::limits;

/// So many transfers to one node run at once, and they share its unicast socket with its links.
const AT_ONCE: usize = 4;
const WINDOW: u32 = 48;
const REPAIR_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct Upload {
    node: NodeId,
    scope: KeyScope,
    sender: Sender,
    appender: Appender,
    entries: std::vec::IntoIter<Arc<[u8]>>,
    timer: Timer,
}

#[derive(Debug)]
struct Download {
    node: NodeId,
    scope: KeyScope,
    /// The stream whose history it is, and the consumer that it is for.
    of: (StreamId, ConsumerIndex),
    receiver: Receiver,
    end: Sequence,
    /// How many events have not come.
    missing: u64,
    timer: Timer,
}

#[derive(Debug, Default)]
pub(super) struct Transfers {
    uploads: BTreeMap<StreamId, Upload>,
    /// Requests that wait for their turn, with where the consumer's live events start.
    queued: BTreeMap<(NodeId, ConsumerIndex, StreamId), Sequence>,
    downloads: BTreeMap<StreamId, Download>,
    serial: u64,
}

impl Transfers {
    pub fn forget(&mut self, node: NodeId) {
        self.uploads.retain(|_, upload| upload.node != node);
        self.drop_requests(|(of, ..)| of == node);
    }

    pub fn drop_requests(&mut self, is_void: impl Fn((NodeId, ConsumerIndex, StreamId)) -> bool) {
        self.queued.retain(|request, _| !is_void(*request));
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.uploads.is_empty() && self.queued.is_empty() && self.downloads.is_empty()
    }
}

/// The supplier's side.
impl Engine {
    pub(super) fn handle_want_history(
        &mut self,
        from: NodeId,
        request: (StreamId, ConsumerIndex, Sequence),
        cx: &Context<'_, impl Network>,
    ) {
        let (stream, index, start) = request;
        let owed =
            self.outlets.get(&stream).is_some_and(|outlet| outlet.lock().unserved.remove(&(from, index)));
        if owed {
            self.transfers.queued.insert((from, index, stream), start);
            self.start_uploads(from, cx);
        } else {
            self.peers.send(from, &Message::History(stream, index, StreamId(0), 0));
        }
    }

    fn start_uploads(&mut self, node: NodeId, cx: &Context<'_, impl Network>) {
        while self.transfers.uploads.values().filter(|upload| upload.node == node).count() < AT_ONCE
            && let Some((&(of, index, stream), &start)) =
                self.transfers.queued.range((node, ConsumerIndex(0), StreamId(0))..).next()
            && of == node
        {
            self.transfers.queued.remove(&(node, index, stream));
            let Some((outlet, peer)) = self.outlets.get(&stream).zip(self.peers.known.get(&node)) else {
                continue;
            };
            let is_recorder = peer.consumers.get(&index).is_some_and(|remote| remote.spec.recorder.is_some());
            let state = outlet.lock();
            let kept = if is_recorder {
                state.persistence.as_ref().map(|persistence| &persistence.kept)
            } else {
                state.history.as_ref()
            };
            let entries = kept.map(|kept| kept.before(start)).unwrap_or_default();
            drop(state);
            let (id, address, count) = (StreamId(self.random.u64(1..)), peer.address(), entries.len() as u64);
            if count > 0 {
                let config = sender::Config {
                    repair_bytes: REPAIR_BYTES,
                    stall: Duration::MAX,
                    ..self.sender_config(id, Some(address), outlet.scope, outlet.pacing)
                };
                let (mut sender, appender) = Sender::new(config, true);
                sender.join(
                    Joiner { node, address, from_start: false, records: u64::MAX, bytes: u64::MAX },
                    cx.now.time,
                );
                let upload = Upload {
                    node,
                    scope: outlet.scope,
                    sender,
                    appender,
                    entries: entries.into_iter(),
                    timer: Timer::default(),
                };
                self.transfers.uploads.insert(id, upload);
            }
            self.peers.send(node, &Message::History(stream, index, id, count));
            self.pump(id, cx);
        }
    }

    fn pump(&mut self, id: StreamId, cx: &Context<'_, impl Network>) {
        let Some(Upload { sender, appender, entries, timer, .. }) = self.transfers.uploads.get_mut(&id)
        else {
            return;
        };
        sender.poll(cx.now, cx.network);
        while appender.is_open() && entries.len() > 0 {
            while appender.is_open()
                && let Some(entry) = entries.next()
            {
                sender.reserve(appender, entry.len());
                appender.room()[..entry.len()].copy_from_slice(&entry);
                _ = appender.commit(entry.len());
            }
            sender.flush(cx.now, cx.network);
        }
        timer.set(sender.deadline(), Task::Transfer(id), &self.timers);
    }

    pub(super) fn handle_transfer_status(
        &mut self,
        status: &Status,
        naks: Naks<'_>,
        scopes: KeyScopes,
        cx: &Context<'_, impl Network>,
    ) {
        if let Some(upload) =
            self.transfers.uploads.get_mut(&status.stream).filter(|upload| scopes.contains(upload.scope))
        {
            upload.sender.handle_status(status, naks, cx.now, cx.network);
            self.pump(status.stream, cx);
        }
    }

    pub(super) fn handle_history_done(&mut self, from: NodeId, id: StreamId, cx: &Context<'_, impl Network>) {
        self.transfers.uploads.retain(|known, upload| (*known, upload.node) != (id, from));
        self.start_uploads(from, cx);
    }

    pub(super) fn run_transfer(
        &mut self,
        id: StreamId,
        at: fanfare_multicast::Time,
        cx: &Context<'_, impl Network>,
    ) {
        if self.transfers.uploads.get_mut(&id).is_some_and(|upload| upload.timer.fire(at)) {
            self.pump(id, cx);
        }
        if self.transfers.downloads.get_mut(&id).is_some_and(|download| download.timer.fire(at)) {
            self.poll_download(id, cx);
        }
    }
}

/// The consumer's side.
impl Engine {
    pub(super) fn handle_history(
        &mut self,
        from: NodeId,
        of: (StreamId, ConsumerIndex),
        id: StreamId,
        count: u64,
        cx: &Context<'_, impl Network>,
    ) {
        let others = self.transfers.downloads.values().filter(|download| download.node == from).count();
        let inlet = self.inlets.offered_by(from, of.0).filter(|inlet| inlet.taps.awaits_history(of.1));
        match inlet.map(|inlet| (inlet.scope, inlet.receiver.config().clone())) {
            Some(_) if count == 0 => self.finish_history(of, 0, cx.now),
            Some((scope, config)) if others < AT_ONCE && !self.transfers.downloads.contains_key(&id) => {
                let start = Start { packet: PacketNumber::FIRST, sequence: Sequence::FIRST };
                let receiver = Receiver::new(fanfare_multicast::receiver::Config {
                    stream: id,
                    start,
                    span: 16 * u64::from(WINDOW),
                    ..config
                });
                self.transfers.downloads.insert(
                    id,
                    Download {
                        node: from,
                        scope,
                        of,
                        receiver,
                        end: Sequence::FIRST + count,
                        missing: count,
                        timer: Timer::default(),
                    },
                );
                self.poll_download(id, cx);
            }
            Some(_) => {
                self.peers.send(from, &Message::HistoryDone(id));
                self.finish_history(of, count, cx.now);
            }
            None => self.peers.send(from, &Message::HistoryDone(id)),
        }
    }

    /// A packet of no stream that the node receives may be history. Says whether it was.
    #[cold]
    pub(super) fn handle_transfer_data(&mut self, packet: Packet, scopes: KeyScopes, now: Now) -> bool {
        let id = packet.data.stream;
        let Some(download) =
            self.transfers.downloads.get_mut(&id).filter(|download| scopes.contains(download.scope))
        else {
            return false;
        };
        let before = download.receiver.buffered();
        if self.inlets.buffered > limits::REORDER_BYTES && !makes_progress(&download.receiver, &packet) {
            self.counters.overruns += 1;
            return true;
        }
        download.receiver.handle_data(packet, now.time, &mut self.pool, &mut self.chunks, &mut self.counters);
        self.inlets.buffered = self.inlets.buffered + download.receiver.buffered() - before;
        self.hand_over(id, now);
        true
    }

    pub(super) fn handle_transfer_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        scopes: KeyScopes,
        now: Now,
    ) -> bool {
        let Some(download) = self
            .transfers
            .downloads
            .get_mut(&heartbeat.stream)
            .filter(|download| scopes.contains(download.scope))
        else {
            return false;
        };
        self.inlets.buffered -= download.receiver.buffered();
        download.receiver.handle_heartbeat(heartbeat, &mut self.pool, &mut self.chunks);
        self.inlets.buffered += download.receiver.buffered();
        self.hand_over(heartbeat.stream, now);
        true
    }

    fn hand_over(&mut self, id: StreamId, now: Now) {
        let Some(Download { of: (stream, index), receiver, end, missing, timer, .. }) =
            self.transfers.downloads.get_mut(&id)
        else {
            return;
        };
        let events =
            self.chunks.drain(..).flat_map(history::unpack).inspect(|_| *missing = missing.saturating_sub(1));
        let inlet = self.inlets.streams.get_mut(stream).filter(|inlet| inlet.taps.awaits_history(*index));
        let is_wanted = inlet
            .map(|inlet| {
                inlet.taps.add_history(*index, events, &inlet.layouts, now, &mut self.output.effects)
            })
            .is_some();
        if !is_wanted || receiver.sequence() >= *end {
            let stream = *stream;
            self.end_download(id);
            self.redeliver(stream, now);
        } else if receiver.wants_poll() {
            timer.set(now.time, Task::Transfer(id), &self.timers);
        }
    }

    fn end_download(&mut self, id: StreamId) {
        let Some(Download { node, of: (stream, index), receiver, missing, .. }) =
            self.transfers.downloads.remove(&id)
        else {
            return;
        };
        self.inlets.buffered -= receiver.buffered();
        self.peers.send(node, &Message::HistoryDone(id));
        if let Some(inlet) = self.inlets.streams.get_mut(&stream) {
            inlet.taps.end_history(index, missing, &mut self.output.effects);
        }
    }

    /// Ends the downloads whose stream or consumer is ending.
    pub(super) fn cut_downloads(&mut self, is_ending: impl Fn((StreamId, ConsumerIndex)) -> bool) {
        let ending = self.transfers.downloads.iter().filter(|(_, download)| is_ending(download.of));
        ending.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.end_download(id));
    }

    fn poll_download(&mut self, id: StreamId, cx: &Context<'_, impl Network>) {
        let Transfers { downloads, serial, .. } = &mut self.transfers;
        let Some(Download { receiver, timer, .. }) = downloads.get_mut(&id) else { return };
        let room = Room { backed_up: None, window: WINDOW, credit: Credit::UNLIMITED };
        timer.set(
            receiver.poll(cx.now.time, room, serial, cx.network, &mut self.counters),
            Task::Transfer(id),
            &self.timers,
        );
    }

    fn finish_history(&mut self, (stream, index): (StreamId, ConsumerIndex), missing: u64, now: Now) {
        if let Some(inlet) = self.inlets.streams.get_mut(&stream) {
            inlet.taps.end_history(index, missing, &mut self.output.effects);
            self.redeliver(stream, now);
        }
    }
}
