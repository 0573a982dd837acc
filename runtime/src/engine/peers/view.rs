//! What the other parts of the engine may do with the peers.

use fanfare_multicast::NodeId;
use fanfare_multicast::sender::Alarm;

use super::links::Links;
use super::table::PeerTable;
use crate::base::ids::ConsumerId;
use crate::engine::context::Context;
use crate::engine::message;
use crate::engine::message::{Denied, LinkMessage};
use crate::observe::notice::Notice;

/// Lets a part read what is known of the peers, and send them messages.
#[derive(Debug)]
pub(in crate::engine) struct PeerView<'a> {
    table: &'a PeerTable,
    links: &'a mut Links,
}

impl<'a> PeerView<'a> {
    #[inline]
    pub(super) fn new(table: &'a PeerTable, links: &'a mut Links) -> Self {
        Self { table, links }
    }

    /// The result does not borrow the view, so a part can send while it walks through the table.
    #[inline]
    pub fn table(&self) -> &'a PeerTable {
        self.table
    }

    /// Lends the same peers for a shorter time, to be kept in a struct.
    #[inline]
    pub fn reborrow(&mut self) -> PeerView<'_> {
        PeerView { table: self.table, links: self.links }
    }

    /// Sends `message` to `node`, reliably and in order. A message to a peer that is gone is dropped.
    pub fn send(&mut self, node: NodeId, message: &impl LinkMessage) {
        self.links.send(node, message);
    }

    /// Sends `message` to every peer, this node included.
    pub fn send_to_all(&mut self, message: &impl LinkMessage) {
        self.links.send_to_all(message);
    }

    /// Tells the node of `consumer` that this one acts on all that it has heard of it.
    pub fn confirm(&mut self, consumer: ConsumerId) {
        let changes = self.table().consumer(consumer).map(|remote| remote.changes);
        self.send(consumer.node, &message::Known { consumer: consumer.index, changes });
    }

    /// Looks into an `alarm` that a stream has raised about `node`.
    pub fn handle_alarm(&mut self, node: NodeId, alarm: Alarm, cx: &mut Context<'_>) {
        match alarm {
            // Multicast draws no refusal from the host of a dead process, and a ping does.
            Alarm::Silent => self.links.ping(node),
            Alarm::Stuck => cx.out.stuck_peers.push(node),
        }
    }

    /// Tells the applications on `node` and on this node that a rule keeps a supplier and a consumer of
    /// theirs apart.
    pub fn deny(&mut self, node: NodeId, denied: Denied, cx: &mut Context<'_>) {
        cx.out.stats.refused += 1;
        self.send(node, &denied);
        // If `node` is this node, the notice is posted when the message arrives.
        if node != cx.local.id {
            self.post_denial(node, denied, cx);
        }
    }

    /// Tells this node's application of a denial between this node and `node`.
    pub fn post_denial(&self, node: NodeId, denied: Denied, cx: &mut Context<'_>) {
        let Some(peer) = self.table.get(node) else { return };
        let address = peer.address();
        let subject = denied.subject.to_string();
        let detail = denied.detail;
        cx.out.post(if denied.by_key {
            Notice::KeyMismatch { address, subject: Some(subject), detail }
        } else {
            Notice::NotAdmitted { address, subject, detail }
        });
    }
}
