//! The consumer groups of one sent stream. It keeps each [`Group`] in step with the subscribers, and tells
//! the members.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::{NodeId, Sequence, Time};

use super::SendStream;
use super::group::{Group, Lineup, Member};
use super::subscribers::Subscribers;
use crate::base::ids::ConsumerId;
use crate::base::limits;
use crate::base::subject_list::SubjectList;
use crate::engine::context::{Context, Local};
use crate::engine::coverage::Coverage;
use crate::engine::message::owner::group_number;
use crate::engine::message::{self, NO_STREAM};
use crate::engine::peers::{PeerView, differing_filter_reason};
use crate::event::extensions::Owner;

/// What a review of the groups must know of their stream.
#[derive(Debug)]
pub(super) struct GroupsReview<'a> {
    pub stream: &'a SendStream,
    pub subscribers: &'a Subscribers,
    pub next_sequence: Sequence,
    /// The stream's close has run out of time, so no epoch waits any longer.
    pub is_close_overdue: bool,
}

#[derive(Debug, Default)]
pub(super) struct Groups {
    groups: Vec<Group>,
}

/// What a send needs.
impl Groups {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// How many owners [`assign`](Self::assign) gives.
    pub fn assigning_count(&self) -> usize {
        self.groups.iter().filter(|group| group.is_assigning()).count()
    }

    /// Gives the event with this `sequence` to one member of each group. `key` is the hash of the event's
    /// key.
    pub fn assign(
        &mut self,
        key: Option<u64>,
        subjects: &SubjectList,
        sequence: Sequence,
    ) -> impl Iterator<Item = Owner> {
        self.groups
            .iter_mut()
            .filter(|group| group.is_assigning())
            .map(move |group| group.assign(key, subjects, sequence))
    }

    /// The member of the group `name` that would get the next event.
    pub fn choose(&self, name: &str, key: Option<u64>, subjects: &SubjectList) -> Option<ConsumerId> {
        self.groups.iter().find(|group| **group.name() == *name)?.choose(key, subjects)
    }
}

/// What the engine needs.
impl Groups {
    /// Whether a member of the group `name` can be added. Each group lengthens every record, so there is a
    /// limit.
    pub fn has_room_for(&self, name: &Arc<str>) -> bool {
        self.groups.len() < limits::GROUPS || self.groups.iter().any(|group| group.name() == name)
    }

    /// How records name the groups.
    pub fn numbers(&self) -> Vec<u64> {
        self.groups.iter().map(|group| group_number(group.name()).into()).collect()
    }

    pub fn has_member_on(&self, node: NodeId) -> bool {
        self.groups.iter().flat_map(Group::members).any(|member| member.id().node == node)
    }

    pub fn has_unreleased_epoch(&self) -> bool {
        self.groups.iter().any(Group::has_unreleased_epoch)
    }

    /// Whether every member may be handed every event that it was given.
    pub fn are_all_released(&self) -> bool {
        let has_told_all = |group: &Group| group.members().iter().all(Member::has_been_released);
        self.groups.iter().all(|group| group.is_assigning() && has_told_all(group))
            && !self.has_unreleased_epoch()
    }

    pub fn add_member(
        &mut self,
        name: &Arc<str>,
        id: ConsumerId,
        coverage: Coverage,
        start: Sequence,
        now: Time,
    ) {
        let position = self.groups.iter().position(|group| group.name() == name).unwrap_or_else(|| {
            self.groups.push(Group::new(Arc::clone(name)));
            self.groups.len() - 1
        });
        self.groups[position].add(id, coverage, start, now);
    }

    /// Removes the members on `node`, without reporting any of their events as unhandled.
    pub fn forget_members_on(&mut self, node: NodeId) {
        for group in &mut self.groups {
            group.remove(|member| member.node == node);
        }
    }

    pub fn note_handled(&mut self, member: ConsumerId, end: Sequence, now: Time) {
        for group in &mut self.groups {
            group.note_handled(member, end, now);
        }
    }

    /// Makes `coverage` what `member` takes from the sequence `start` on.
    pub fn set_coverage(&mut self, member: ConsumerId, coverage: &Coverage, start: Sequence, now: Time) {
        for group in &mut self.groups {
            group.set_coverage(member, coverage, start, now);
        }
    }

    /// Gives `member` no event from the sequence `end` on.
    pub fn retire(&mut self, member: ConsumerId, end: Sequence, now: Time) {
        for group in &mut self.groups {
            group.retire(member, end, now);
        }
    }

    /// Does whatever follows for the groups from the present state of their members. Returns the retiring
    /// members that have left their groups, and need the stream no more.
    pub fn review(
        &mut self,
        review: &GroupsReview<'_>,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) -> Vec<ConsumerId> {
        let mut retired = Vec::new();
        let stream = review.stream;
        let stall_timeout =
            if review.is_close_overdue { Duration::ZERO } else { stream.pacing.stall_timeout };
        for group in &mut self.groups {
            for member in group.remove(|member| !review.subscribers.contains(member)) {
                report_unhandled(stream, group, &member, review.next_sequence, peers, cx.local);
            }
            // Until the node has settled, it may not know all members. Events get no owner meanwhile.
            if !peers.table().is_settled() {
                continue;
            }
            let lineup = choose_lineup(group, review, peers, cx);
            group.set_lineup(&lineup, review.next_sequence, cx.now.time);
            for member in group.remove_retired(stall_timeout, cx.now.time) {
                report_unhandled(stream, group, &member, review.next_sequence, peers, cx.local);
                // A member that has stalled must not go on waiting for repairs or for a release.
                let ConsumerId { node, index: consumer } = member.id();
                peers.send(node, &message::Dismissed { stream: stream.id, consumer, end: member.handled() });
                retired.push(member.id());
            }
            group.release_epochs(stall_timeout, cx.now.time);
            tell_members(stream, group, stall_timeout, cx.now.time, peers);
        }
        self.groups.retain(|group| !group.members().is_empty());
        retired
    }

    /// The close has run out of time, so nobody will learn what becomes of the members that have not
    /// finished.
    pub fn give_up_on_members(
        &self,
        stream: &SendStream,
        next: Sequence,
        peers: &mut PeerView<'_>,
        local: &Local,
    ) {
        for group in &self.groups {
            for member in group.members() {
                report_unhandled(stream, group, member, next, peers, local);
            }
        }
    }
}

/// The members that should be given events: those that are staying, and have the same filter as the oldest of
/// them. A member with another filter is told that it is left out.
fn choose_lineup(
    group: &mut Group,
    review: &GroupsReview<'_>,
    peers: &mut PeerView<'_>,
    cx: &mut Context<'_>,
) -> Lineup {
    let table = peers.table();
    let staying = |id: ConsumerId| {
        table.consumer(id).filter(|consumer| !consumer.is_leaving() && review.subscribers.is_staying(id))
    };
    let members = group.members().iter().filter_map(|member| Some((member.id(), staying(member.id())?)));
    let Some((_, oldest)) = members.min_by_key(|(id, consumer)| (consumer.began_micros(), *id)) else {
        return Lineup::default();
    };

    let name = Arc::clone(group.name());
    let mut serving = Vec::new();
    for member in group.members_mut() {
        let id = member.id();
        let Some(consumer) = staying(id) else { continue };
        if consumer.filter() == oldest.filter() {
            serving.push(id);
        } else if member.tell_left_out() {
            let reason = differing_filter_reason(&name, oldest.filter());
            let detail = format!("consumer {id} is left out, because {reason}");
            let subject = Arc::clone(&review.stream.subject);
            peers.deny(id.node, message::Denied { stream: NO_STREAM, by_key: false, subject, detail }, cx);
        }
    }

    // A member is given events only once its node has answered the offer, unless no other member takes them.
    let is_attached =
        |id: &ConsumerId| review.subscribers.get(*id).is_some_and(|member| member.is_attached());
    let mut standby = Vec::new();
    if serving.iter().any(is_attached) {
        standby.extend(serving.extract_if(.., |id| !is_attached(id)));
    }
    Lineup { serving, standby }
}

/// Tells each member what it does not know yet: which epoch is released, and where its events end if it is
/// leaving.
fn tell_members(
    stream: &SendStream,
    group: &mut Group,
    stall_timeout: Duration,
    now: Time,
    peers: &mut PeerView<'_>,
) {
    let released = group.released();
    for position in 0..group.members().len() {
        let member = &group.members()[position];
        let id = member.id();
        let early_shares = if member.has_been_released() { Vec::new() } else { group.early_shares_for(id) };
        let must_wait = !member.has_been_released() && group.awaits_earlier_owner(id, stall_timeout, now);
        let member = &mut group.members_mut()[position];
        if !must_wait && member.tell_released(released) {
            let is_default_owner = member.is_default_owner();
            let epoch = released as u16;
            peers.send(
                id.node,
                &message::Release {
                    stream: stream.id,
                    consumer: id.index,
                    epoch,
                    is_default_owner,
                    early_shares,
                },
            );
        }
        let is_leaving = peers.table().consumer(id).is_some_and(|consumer| consumer.is_leaving());
        if is_leaving && let Some(end) = member.tell_dismissed() {
            peers.send(id.node, &message::Dismissed { stream: stream.id, consumer: id.index, end });
        }
    }
}

/// Tells this node and the nodes of the group's members which events `member` may have left unhandled, if
/// any.
fn report_unhandled(
    stream: &SendStream,
    group: &Group,
    member: &Member,
    next_sequence: Sequence,
    peers: &mut PeerView<'_>,
    local: &Local,
) {
    let range = group.unhandled_by(member, next_sequence);
    if range.is_empty() {
        return;
    }
    let unhandled = message::Unhandled {
        stream: stream.id,
        subject: Arc::clone(&stream.subject),
        group: Arc::clone(group.name()),
        member: member.id(),
        range,
    };
    let nodes: BTreeSet<NodeId> =
        group.members().iter().map(|member| member.id().node).chain([local.id]).collect();
    for node in nodes {
        peers.send(node, &unhandled);
    }
}
