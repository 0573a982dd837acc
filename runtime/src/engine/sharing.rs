//! Keeps each stream's [`Group`]s in step with the consumers, and carries what their members say.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::{Network, NodeId, Sequence, StreamId, Time};

use super::groups::{Group, Member};
use super::message::{Denial, Message, Unhandled};
use super::outlet::{Phase, SendStream, State};
use super::peers::Remote;
use super::{Context, Engine};
use crate::base::ids::ConsumerIndex;
use crate::{ConsumerId, Error, Filter, Notice, SupplierId, limits};

fn differs(group: &str, oldest: &Filter) -> String {
    let oldest = crate::base::text::printable(&oldest.to_string());
    format!("its filter differs from that of the oldest member of the group {group:?}, which is `{oldest}`")
}

/// The supplier's side.
impl Engine {
    pub(super) fn remote(&self, id: ConsumerId) -> Option<&Remote> {
        self.peers.known.get(&id.node)?.consumers.get(&id.index)
    }

    /// Whether a stream has room for the group of a consumer, if it is in one.
    pub(super) fn has_room_for_group(&self, state: &State, id: ConsumerId) -> bool {
        let name = self.remote(id).and_then(|remote| remote.spec.group.as_ref());
        name.is_none_or(|name| {
            state.groups.len() < limits::GROUPS || state.groups.iter().any(|group| group.name == *name)
        })
    }

    /// A consumer has been added to a stream.
    pub(super) fn enrol(&self, state: &mut State, id: ConsumerId, start: Sequence, now: Time) {
        let Some(name) = self.remote(id).and_then(|remote| remote.spec.group.as_ref()) else { return };
        if state.groups.iter().all(|group| group.name != *name) {
            state.groups.push(Group::new(Arc::clone(name)));
        }
        state
            .groups
            .iter_mut()
            .filter(|group| group.name == *name)
            .for_each(|group| group.add(id, start, now));
    }

    /// Does whatever follows for a stream's groups from the present state of their members.
    pub(super) fn review_groups(&mut self, outlet: &SendStream, state: &mut State, now: Time) {
        let (mut groups, stream, next) =
            (std::mem::take(&mut state.groups), outlet.stream, state.sender.next_sequence());
        let overdue = matches!(state.phase, Phase::Closing { deadline, .. } if now >= deadline);
        for group in &mut groups {
            let is_gone = |member: &mut Member| {
                state
                    .audience
                    .get(&member.id.node)
                    .is_none_or(|indices| !indices.contains_key(&member.id.index))
            };
            let gone: Vec<_> = group.members.extract_if(.., is_gone).collect();
            gone.iter().for_each(|member| self.report_unhandled(outlet, group, member, next));
            if !self.discovery.settled {
                continue;
            }
            let roster = self.roster(outlet, state, group);
            group.set_roster(&roster, next, now);
            group.release(if overdue { Duration::ZERO } else { outlet.pacing.stall_timeout }, now);
            for member in &mut group.members {
                let ConsumerId { node, index } = member.id;
                if member.told.replace(group.released) != member.told {
                    self.peers.send(
                        node,
                        &Message::Release(
                            stream,
                            index,
                            group.released as u16,
                            group.heir == Some(member.id),
                        ),
                    );
                }
                if self.remote(member.id).is_some_and(|remote| remote.leaving)
                    && !std::mem::replace(&mut member.dismissed, true)
                {
                    self.peers.send(node, &Message::Dismissed(stream, index, member.given));
                }
            }
        }
        groups.retain(|group| !group.members.is_empty());
        state.groups = groups;
    }

    /// The members that should be given events. It tells those that are left out.
    fn roster(&mut self, outlet: &SendStream, state: &State, group: &mut Group) -> Vec<ConsumerId> {
        let staying = group
            .members
            .iter()
            .filter_map(|member| Some((self.remote(member.id).filter(|remote| !remote.leaving)?, member.id)));
        let Some((oldest, _)) = staying.clone().min_by_key(|(remote, id)| (remote.born, *id)) else {
            return Vec::new();
        };
        let filter = oldest.filter.0.clone();
        let (mut roster, left_out): (Vec<_>, Vec<_>) = staying
            .map(|(_, id)| id)
            .partition(|id| self.remote(*id).is_some_and(|remote| remote.filter.0 == filter));
        for member in group.members.iter_mut().filter(|member| left_out.contains(&member.id)) {
            if !std::mem::replace(&mut member.warned, true) {
                let detail =
                    format!("consumer {} is left out, because {}", member.id, differs(&group.name, &filter));
                self.deny(
                    member.id.node,
                    StreamId(0),
                    Denial { by_key: false, subject: Arc::clone(&outlet.subject), detail },
                );
            }
        }
        // A member is given events once its node has taken up the offer, unless there is no other.
        let is_attached = |id: &ConsumerId| !state.attaching.contains(&(id.node, id.index));
        if roster.iter().any(is_attached) {
            roster.retain(is_attached);
        }
        roster
    }

    /// A close has run out of time, so nobody will learn what becomes of the members that have not finished.
    pub(super) fn give_up_on_members(&mut self, outlet: &SendStream, state: &State) {
        for group in &state.groups {
            let next = state.sender.next_sequence();
            group.members.iter().for_each(|member| self.report_unhandled(outlet, group, member, next));
        }
    }

    fn report_unhandled(&mut self, outlet: &SendStream, group: &Group, member: &Member, next: Sequence) {
        let range = group.unhandled_by(member, next);
        if range.is_empty() {
            return;
        }
        let (subject, group_name) = (Arc::clone(&outlet.subject), Arc::clone(&group.name));
        let report = Message::Unhandled(Unhandled {
            stream: outlet.stream,
            subject,
            group: group_name,
            member: member.id,
            range,
        });
        let nodes: std::collections::BTreeSet<_> =
            group.members.iter().map(|member| member.id.node).chain([self.id]).collect();
        nodes.into_iter().for_each(|node| self.peers.send(node, &report));
    }

    pub(super) fn handle_handled(
        &mut self,
        from: ConsumerId,
        stream: StreamId,
        handled: Sequence,
        cx: &Context<'_, impl Network>,
    ) {
        self.with_outlet(stream, cx, |_, state| {
            for member in state.groups.iter_mut().flat_map(|group| &mut group.members) {
                if member.id == from && handled > member.handled {
                    (member.handled, member.progressed) = (handled, cx.now.time);
                }
            }
        });
    }

    pub(super) fn handle_leave(
        &mut self,
        from: NodeId,
        index: ConsumerIndex,
        cx: &Context<'_, impl Network>,
    ) {
        if let Some(remote) = self.peers.known.get_mut(&from).and_then(|peer| peer.consumers.get_mut(&index))
        {
            remote.leaving = true;
            self.review_shared_streams(cx);
            self.peers.send(from, &Message::Known(index));
        }
    }

    pub(super) fn review_shared_streams(&mut self, cx: &Context<'_, impl Network>) {
        self.shared
            .retain(|stream| self.outlets.get(stream).is_some_and(|outlet| !outlet.lock().groups.is_empty()));
        self.shared.clone().into_iter().for_each(|stream| self.with_outlet(stream, cx, |_, _| ()));
    }
}

/// The member's side.
impl Engine {
    /// Refuses a member that every supplier would leave out.
    pub fn check_member(&self, index: ConsumerIndex) -> Result<(), Error> {
        let id = ConsumerId { node: self.id, index };
        let Some((own, name)) = self.remote(id).and_then(|own| Some((own, own.spec.group.as_ref()?))) else {
            return Ok(());
        };
        let is_fellow = |other: &&Remote| {
            other.spec.group == own.spec.group && other.spec.patterns == own.spec.patterns && !other.leaving
        };
        match self
            .peers
            .known
            .values()
            .flat_map(|peer| peer.consumers.values())
            .filter(is_fellow)
            .min_by_key(|other| other.born)
        {
            Some(oldest) if oldest.filter.0 != own.filter.0 => Err(Error::invalid(format!(
                "the consumer cannot join, because {}",
                differs(name, &oldest.filter.0)
            ))),
            _ => Ok(()),
        }
    }

    /// Asks the suppliers to give a consumer no more. Its inbox closes once it has all that they gave it.
    pub fn leave(&mut self, index: ConsumerIndex, now: fanfare_multicast::Now) {
        match self.subscribers.get_mut(&index) {
            Some(subscriber) if subscriber.queue.spec.group.is_none() => self.remove_consumer(index, now),
            Some(subscriber) if !subscriber.leaving => {
                subscriber.leaving = true;
                self.leavers.push(index);
                self.peers.send_to_all(&Message::Leave(index));
                self.peers.known.values_mut().for_each(|peer| _ = peer.unconfirmed.insert(index));
            }
            _ => {}
        }
    }

    /// Closes the inboxes of the members that have left and have everything.
    #[cold]
    pub(super) fn see_off_leavers(&mut self) {
        for index in std::mem::take(&mut self.leavers) {
            let Some(subscriber) = self.subscribers.get(&index) else { continue };
            if self.is_known_everywhere(index)
                && self.inlets.streams.values().all(|inlet| inlet.taps.has_all_for(index))
            {
                subscriber.queue.close(&mut self.output.effects);
            } else {
                self.leavers.push(index);
            }
        }
    }

    pub(super) fn handle_unhandled(
        &mut self,
        Unhandled { stream, subject, group, member, range }: Unhandled,
    ) {
        let (subject, group, range) = (subject.to_string(), group.to_string(), range.start.0..range.end.0);
        self.output.notices.push(Notice::PossiblyUnhandled {
            group,
            member,
            supplier: SupplierId(stream),
            subject,
            range,
        });
    }
}
