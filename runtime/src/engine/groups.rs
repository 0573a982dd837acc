//! The groups that share one stream, as its supplier sees them.
//!
//! The supplier names the owner of each event in the record, so members never have to agree. A change
//! of a busy group's roster starts an *epoch*. Members hold an epoch's events until it is released, which is
//! when everyone has handled what they were given before it. So a key is never in two hands at once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::{Sequence, Time, stable_hash};

use crate::ConsumerId;
use crate::event::extensions::Owner;

#[derive(Debug)]
pub(super) struct Member {
    pub id: ConsumerId,
    /// Whether it is on the roster, and so is given events.
    pub serving: bool,
    /// It has handled its events before the first, and was given none from the second on.
    pub handled: Sequence,
    pub given: Sequence,
    /// How far the barriers so far make it get.
    fenced: Sequence,
    pub progressed: Time,
    /// The latest epoch that it knows to be released.
    pub told: Option<u64>,
    /// Whether it has been told that it is left out, and that it may go.
    pub warned: bool,
    pub dismissed: bool,
}

/// An epoch that is not released, and how far each member must get first.
#[derive(Debug)]
struct Barrier {
    owed: Vec<(ConsumerId, Sequence)>,
    since: Time,
}

#[derive(Debug)]
pub(crate) struct Group {
    pub(super) name: Arc<str>,
    number: u32,
    pub(super) members: Vec<Member>,
    /// Owns the records that name no owner, which were sent before there was a roster.
    pub(super) heir: Option<ConsumerId>,
    pub(super) released: u64,
    /// Of the epochs after that one.
    barriers: VecDeque<Barrier>,
    /// Stands in for the key of events that have none.
    turn: usize,
}

/// The finaliser of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Owner {
    /// How records name `member` of the group `name`.
    pub(super) fn of(name: &str, member: ConsumerId) -> Self {
        Self { group: stable_hash(name.as_bytes()) as u32, epoch: 0, member: tag(member) }
    }
}

fn tag(member: ConsumerId) -> u64 {
    mix(member.node.0 ^ mix(member.index.0)) | 1
}

impl Group {
    pub(super) fn new(name: Arc<str>) -> Self {
        let number = stable_hash(name.as_bytes()) as u32;
        Self {
            name,
            number,
            members: Vec::new(),
            heir: None,
            released: 0,
            barriers: VecDeque::new(),
            turn: 0,
        }
    }

    pub(super) fn add(&mut self, id: ConsumerId, start: Sequence, now: Time) {
        self.members.push(Member {
            id,
            serving: false,
            handled: start,
            given: start,
            fenced: start,
            progressed: now,
            told: None,
            warned: false,
            dismissed: false,
        });
    }

    /// Whether records must name their owners yet.
    pub fn has_roster(&self) -> bool {
        self.heir.is_some()
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.barriers.is_empty()
    }

    /// The member that gets the next event, if its key has this hash: the one whose own hash with it is highest.
    pub fn choose(&self, key: Option<u64>) -> Option<ConsumerId> {
        let mut serving = self.members.iter().filter(|member| member.serving).map(|member| member.id);
        match key {
            Some(key) => serving.max_by_key(|member| mix(tag(*member) ^ key)),
            None => serving.nth(self.turn % serving.clone().count().max(1)),
        }
    }

    /// Gives the event with this sequence to the member that [`choose`](Self::choose) names.
    pub fn assign(&mut self, key: Option<u64>, sequence: Sequence) -> Owner {
        let chosen = self.choose(key);
        self.turn = self.turn.wrapping_add(usize::from(key.is_none()));
        self.members
            .iter_mut()
            .filter(|member| Some(member.id) == chosen)
            .for_each(|member| member.given = sequence + 1);
        Owner {
            group: self.number,
            epoch: (self.released + self.barriers.len() as u64) as u16,
            member: chosen.map_or(0, tag),
        }
    }

    /// Makes `roster` the serving members from the event `next` on.
    pub(super) fn set_roster(&mut self, roster: &[ConsumerId], next: Sequence, now: Time) {
        if self.heir.is_none() {
            // One that is leaving may be the only one to have the first events.
            let eligible = self.members.iter_mut().filter(|member| !member.warned);
            let Some(heir) = eligible.min_by_key(|member| (member.handled, !roster.contains(&member.id)))
            else {
                return;
            };
            (self.heir, heir.given) = (Some(heir.id), next);
        }
        let mut changed = false;
        for member in &mut self.members {
            changed |= std::mem::replace(&mut member.serving, roster.contains(&member.id)) != member.serving;
        }
        // Epochs are released in order, so a barrier need not repeat what an earlier one asks.
        let busy = self
            .members
            .iter_mut()
            .filter(|member| changed && member.handled.max(member.fenced) < member.given);
        let fence = |member: &mut Member| {
            member.fenced = member.given;
            (member.id, member.given)
        };
        let owed: Vec<_> = busy.map(fence).collect();
        if !owed.is_empty() {
            self.barriers.push_back(Barrier { owed, since: now });
        }
    }

    /// What a member that has gone may have left unhandled, if the stream has reached `next`.
    pub(super) fn unhandled_by(&self, member: &Member, next: Sequence) -> Range<Sequence> {
        // Before there is a roster, the events that no other member has would have been its own.
        let starts = self.members.iter().map(|other| other.handled);
        member.handled..if self.has_roster() { member.given } else { starts.fold(next, Ord::min) }
    }

    /// Releases the epochs that nobody holds up, other than by `patience` without progress.
    pub(super) fn release(&mut self, patience: Duration, now: Time) {
        while let Some(barrier) = self.barriers.front() {
            let holds_up = |member: &Member| {
                let owes = barrier.owed.iter().any(|(id, given)| *id == member.id && member.handled < *given);
                owes && now < member.progressed.max(barrier.since) + patience
            };
            // Records have 16 bits for the epoch.
            if self.members.iter().any(holds_up) && self.barriers.len() < 1 << 14 {
                break;
            }
            self.barriers.pop_front();
            self.released += 1;
            // Those that owe the next were themselves held until now.
            self.barriers.front_mut().into_iter().for_each(|next| next.since = now);
        }
    }
}
