//! A consumer's thread: it makes the calls on its inbox that `crate::consumer` makes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::audit::{Audit, Fate, Truth};
use super::journal::Classes;
use super::node::{Life, Node};
use super::sleeper::Sleeper;
use super::{Moment, NEVER, calls, millis};
use crate::base::subject::Pattern;
use crate::consumer::Cause;
use crate::engine::{CallId, OpeningConsumer, Subscription};
use crate::filter::FieldPath;
use crate::queue::sorter::Load;
use crate::queue::{BatchCounts, ConsumerQueue, ConsumerSpec, Effects, Item, Policy, Run};
use crate::{ConsumerStats, Discard, Order, Suspend, limits};

#[derive(Debug, Clone, Copy)]
pub struct ConsumerPlan {
    pub pattern: &'static str,
    pub classes: Classes,
    pub capacity: Load,
    pub discard: Discard,
    pub order: Order,
    pub conflate: bool,
    pub passive: bool,
    pub no_local: bool,
    pub history: bool,
    pub group: Option<&'static str>,
    pub replies: bool,
    /// How long its handler takes for each event.
    pub pace: Duration,
}

impl Default for ConsumerPlan {
    fn default() -> Self {
        Self {
            pattern: "#",
            classes: Classes::ALL,
            capacity: Load { events: limits::QUEUE_EVENTS as u64, bytes: limits::QUEUE_BYTES as u64 },
            discard: Discard::Never,
            order: Order::Fifo,
            conflate: false,
            passive: false,
            no_local: false,
            history: false,
            group: None,
            replies: false,
            pace: Duration::ZERO,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Command {
    SetFilter(Classes),
    Suspend(Option<Suspend>),
    /// The handler does not return for this long.
    Hang(Duration),
    /// A member handles what it was given, and then closes.
    Leave,
    Close,
}

/// A filter, with when the call that set it began and returned.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub classes: Classes,
    pub began: Moment,
    pub returned: Moment,
}

pub struct Consumer {
    pub node: usize,
    pub plan: ConsumerPlan,
    pub queue: Arc<ConsumerQueue>,
    pub audit: Audit,
    pub sleeper: Sleeper,
    /// The first is that of its opening.
    pub filters: Vec<Setting>,
    /// When it or its node began to close.
    pub left: Moment,
    /// When it asked its group's suppliers for no more.
    pub resigned: Moment,
    /// When it closed without having finished that.
    pub dropped: Moment,
    /// Whether it has ever stopped taking events.
    pub has_stopped: bool,
    commands: VecDeque<Command>,
    /// When the opening or the change of filter that is under way stops waiting for peers.
    call_deadline: Option<Moment>,
    busy_until: Moment,
    batch: VecDeque<Item>,
    /// `None` once the last batch is settled.
    tally: Option<BatchCounts>,
}

impl Consumer {
    pub fn open(index: usize, node: &mut Node, plan: ConsumerPlan) -> Self {
        let ConsumerPlan { pattern, classes, capacity, discard, order, conflate, passive, no_local, .. } =
            plan;
        let patterns = vec![Pattern::parse(pattern).expect("the pattern is valid")];
        let spec = ConsumerSpec {
            patterns,
            passive,
            discards: discard != Discard::Never,
            no_local,
            capacity,
            history: plan.history,
            group: plan.group.map(Into::into),
            replies: plan.replies,
            recorder: None,
            ..ConsumerSpec::default()
        };
        let key = FieldPath::parse("key").ok();
        let policy = Policy { order, discard, key, conflate, dead_letters: true, ..Policy::default() };
        let subscription = Subscription { spec, filter: classes.filter(), policy, expected: None };
        let OpeningConsumer { queue, deadline } =
            node.run(|engine, now| engine.add_consumer(subscription, now)).expect("the node runs");
        Self {
            node: index,
            plan,
            queue,
            audit: Audit::new(index, plan),
            sleeper: Sleeper::awake(),
            filters: vec![Setting { classes, began: node.now, returned: NEVER }],
            left: NEVER,
            resigned: NEVER,
            dropped: NEVER,
            has_stopped: false,
            commands: VecDeque::new(),
            call_deadline: Some(node.moment(deadline)),
            busy_until: Moment::ZERO,
            batch: VecDeque::new(),
            tally: None,
        }
    }

    pub fn command(&mut self, command: Command) {
        self.commands.push_back(command);
        self.sleeper.waker.wake_by_ref();
    }

    /// Ends any hang or suspension, and makes its handler quick.
    pub fn recover(&mut self) {
        (self.plan.pace, self.busy_until) = Default::default();
        self.commands.retain(|command| !matches!(command, Command::Hang(_)));
        self.command(Command::Suspend(None));
    }

    /// When its `open` returned.
    pub fn opened(&self) -> Moment {
        self.filters[0].returned
    }

    pub fn is_idle(&self) -> bool {
        let ConsumerStats { queued, catching_up, .. } = self.stats();
        self.call_deadline.is_none()
            && self.commands.is_empty()
            && self.resigned == NEVER
            && queued + catching_up == 0
    }

    pub fn stats(&self) -> ConsumerStats {
        self.queue.stats(self.tally.unwrap_or_default())
    }

    /// Works until it has to wait. Returns false once the thread has ended.
    pub fn work(&mut self, node: &mut Node, truth: Truth<'_>) -> bool {
        if node.life != Life::Running {
            // What it has queued is still read, so that its accounts can be checked.
            self.abandon(node);
        }
        while self.left == NEVER && self.finish_call(node) && node.now >= self.busy_until {
            let Some(command) = self.commands.pop_front() else { break };
            self.obey(command, node);
        }
        while self.left != NEVER || self.call_deadline.is_none() {
            if self.left == NEVER && node.now < self.busy_until {
                self.sleeper.wake_by(self.busy_until);
                break;
            }
            if self.queue.is_suspended() {
                self.queue.listen(&self.sleeper.waker);
                break;
            }
            if self.batch.is_empty() && !self.refill(node) {
                break;
            }
            self.handle_next(node, truth);
        }
        self.left == NEVER
    }

    fn abandon(&mut self, node: &mut Node) {
        self.dropped = self.dropped.min(node.now);
        self.close(node);
    }

    fn close(&mut self, node: &mut Node) {
        self.audit.let_go(node.now);
        self.audit.has_closed = true;
        self.left = self.left.min(node.now);
        node.run(|engine, now| engine.remove_consumer(self.queue.id.index, now));
    }

    /// Says whether no opening or change of filter is under way any more.
    fn finish_call(&mut self, node: &mut Node) -> bool {
        let Some(deadline) = self.call_deadline else { return true };
        let index = self.queue.id.index;
        if node.now < deadline && !node.engine.is_known_everywhere(index) {
            node.engine.watch(&self.sleeper.waker);
            self.sleeper.wake_by(deadline);
            return false;
        }
        let opening = self.filters.len() == 1;
        let finished =
            node.run(
                |engine, now| {
                    if opening { engine.mark_open(index, now) } else { engine.narrow_filter(index, now) }
                },
            );
        finished.expect("the consumer is there");
        trace!(node.now, "consumer {}: the call has returned", self.queue.id);
        let setting = self.filters.last_mut().expect("it has a filter");
        setting.returned = node.now;
        // It takes no events while it waits for a peer that does not answer.
        self.has_stopped |= node.now - setting.began > millis(200);
        self.call_deadline = None;
        true
    }

    fn obey(&mut self, command: Command, node: &mut Node) {
        trace!(node.now, "consumer {}: {command:?}", self.queue.id);
        match command {
            Command::SetFilter(classes) => {
                let index = self.queue.id.index;
                let deadline = node.run(|engine, now| engine.widen_filter(index, classes.filter(), now));
                self.call_deadline = Some(node.moment(deadline.expect("the consumer is there")));
                self.filters.push(Setting { classes, began: node.now, returned: NEVER });
            }
            Command::Suspend(mode) => {
                let mut effects = Effects::default();
                self.queue.suspend(mode, &mut effects);
                node.apply(effects);
                self.has_stopped |= mode.is_some();
                self.audit.may_discard |= mode == Some(Suspend::Drop);
            }
            Command::Hang(pause) => (self.busy_until, self.has_stopped) = (node.now + pause, true),
            Command::Leave => {
                self.resigned = self.resigned.min(node.now);
                node.run(|engine, now| engine.leave(self.queue.id.index, now));
            }
            Command::Close => self.abandon(node),
        }
    }

    /// Settles the last batch, and says whether there is another.
    fn refill(&mut self, node: &mut Node) -> bool {
        let (mut effects, now) = (Effects::default(), node.clocks().time);
        self.audit.let_go(node.now);
        if let Some(tally) = self.tally.take() {
            self.queue.finish_batch(tally, || now, &mut effects);
        }
        let is_open = self.queue.take(&mut self.batch, Some(&self.sleeper.waker), &mut effects);
        node.apply(effects);
        if !is_open && self.left == NEVER {
            self.close(node);
            self.queue.take(&mut self.batch, None, &mut Effects::default());
        }
        !self.batch.is_empty()
    }

    fn handle_next(&mut self, node: &mut Node, truth: Truth<'_>) {
        let item = match self.batch.front_mut() {
            Some(Item::Run(run)) if run.chunk.count > 1 && !self.plan.pace.is_zero() => {
                Item::Run(run.split_front(1))
            }
            _ => self.batch.pop_front().expect("there is a batch"),
        };
        let (tally, count) = (self.tally.get_or_insert_default(), item.load().events);
        tally.seen += count;
        match &item {
            Item::Loss { loss, .. } => self.audit.note_loss(loss, truth),
            Item::DeadLetters { run, cause } => {
                let fate = if matches!(cause, Cause::Expired) { Fate::Expired } else { Fate::Discarded };
                self.audit.note(std::slice::from_ref(run), fate, truth);
            }
            Item::Apart(run) => self.audit.note_history(run, truth),
            Item::CaughtUp { binding, is_whole: whole } => {
                self.queue.count(|stats| stats.catching_up -= 1);
                self.audit.note_mark(binding.stream, *whole, truth);
            }
            _ if item.deadline() <= node.clocks().time => {
                tally.expired += count;
                self.audit.note(item.runs(), Fate::Expired, truth);
            }
            _ => {
                self.queue.progress.0.fetch_add(count, Relaxed);
                self.audit.note(item.runs(), Fate::Delivered, truth);
                self.busy_until = node.now + self.plan.pace * count as u32;
                let is_asked = |run: &&Run| run.flags.request && self.plan.replies && self.left == NEVER;
                for Run { binding, chunk, .. } in item.runs().iter().filter(is_asked) {
                    let call = CallId { stream: binding.stream, sequence: chunk.sequence };
                    let answer = Ok(calls::reply(call, self.queue.id));
                    node.run(|engine, _| engine.reply(binding, chunk.sequence, answer));
                    self.audit.note_reply(call, truth);
                }
            }
        }
    }
}
