//! The record of who holds the poller and who waits for it, which is behind the driver's lock.

use std::task::Waker;
use std::thread::Thread;
use std::time::Duration;

use fanfare_multicast::Time;

use crate::node::clock::Clock;
use crate::node::io::Poller;

/// How often the reactor checks that some thread is taking turns. It is thus about how long the sockets and
/// timers go unattended while the application is busy.
pub(super) const MIN_STANDBY_INTERVAL: Duration = Duration::from_millis(1);

/// Each check is a wake-up that disturbs the application. So while the application takes turns often, and no
/// supplier has the tail of a burst to send, the interval doubles up to this.
const MAX_STANDBY_INTERVAL: Duration = Duration::from_millis(16);

/// The application takes turns often if it returns the poller this many times between two checks.
const FREQUENT_RETURNS: u64 = 8;

/// Once several threads or any task wait, the node is *contended* for this long, and the reactor takes all
/// turns. A waiting thread that took them would leave the others waiting whenever it ran a handler.
const CONTENTION_TIMEOUT: Duration = Duration::from_millis(100);

/// How often the deputy checks that the reactor has come back, while there are tasks to wake.
pub(super) const DEPUTY_INTERVAL: Duration = Duration::from_millis(8);

/// What the reactor thread is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ReactorState {
    /// The reactor checks at intervals whether it is needed. A manual node, which has none, stays so.
    StandingBy,
    /// The reactor sleeps with no timeout, because an application thread is asleep on the poll set. That
    /// thread wakes the reactor when it returns the poller.
    Parked,
    /// The reactor holds the poller.
    Driving,
    /// The reactor is waking tasks, which runs foreign code.
    Away,
}

/// What the reactor is to do after a check.
#[derive(Debug)]
pub(super) enum ReactorStep {
    /// Take turns.
    Drive(Box<Poller>),
    /// Wake the tasks that the deputy has left.
    WakeTasks,
    /// Check again after this long.
    StandBy(Duration),
    /// Sleep until unparked.
    Park,
}

/// What the deputy is to do after a check.
#[derive(Debug)]
pub(super) enum DeputyStep {
    TakeTurn(Box<Poller>),
    /// Check again after [`DEPUTY_INTERVAL`].
    StandBy,
    /// Sleep until unparked.
    Park,
}

/// What is known of the deputy.
#[derive(Debug, Default)]
struct Deputy {
    /// `None` until it has started.
    thread: Option<Thread>,
    is_parked: bool,
    /// Whether the reactor has gone away since the deputy's last check.
    has_new_absence: bool,
    /// The tasks that its turns have left for the reactor to wake.
    left_tasks: Vec<Waker>,
}

#[derive(Debug)]
pub(super) struct DriverState {
    /// `None` while a thread is taking turns.
    poller: Option<Box<Poller>>,
    /// `None` for a manual node, and until the reactor has started.
    reactor_thread: Option<Thread>,
    reactor: ReactorState,
    deputy: Deputy,
    /// The parked application threads that would take turns if they could.
    followers: Vec<Thread>,
    /// The end of the latest contention. It is cleared once seen to be over, to spare later clock reads.
    contended_until: Option<Time>,
    /// How often application threads have returned the poller since the reactor's last check.
    returns: u64,
    /// The time between the reactor's checks.
    standby_interval: Duration,
    /// Whether a supplier has begun a burst, or has waited for room, since the reactor's last check.
    has_burst: bool,
}

impl DriverState {
    pub fn new(poller: Poller) -> Self {
        Self {
            poller: Some(Box::new(poller)),
            reactor_thread: None,
            reactor: ReactorState::StandingBy,
            deputy: Deputy::default(),
            followers: Vec::new(),
            contended_until: None,
            returns: 0,
            standby_interval: MIN_STANDBY_INTERVAL,
            has_burst: false,
        }
    }

    /// The poller, unless a thread is taking turns.
    pub fn idle_poller(&self) -> Option<&Poller> {
        self.poller.as_deref()
    }

    /// Lends the poller to an application thread, unless another thread has it.
    #[inline]
    pub fn take_poller(&mut self) -> Option<Box<Poller>> {
        self.poller.take()
    }

    /// Takes the poller back from an application thread, and wakes the reactor if it is parked or needed.
    #[inline]
    pub fn return_poller(&mut self, poller: Box<Poller>) {
        debug_assert!(self.poller.is_none() && self.reactor != ReactorState::Driving);
        self.poller = Some(poller);
        self.returns += 1;
        if self.reactor == ReactorState::Parked || self.contended_until.is_some() {
            self.wake_reactor();
        }
    }

    /// Whether a thread that begins to wait now is the only waiter: there is no follower and no contention.
    #[inline]
    pub fn check_alone(&mut self, clock: &Clock) -> bool {
        if !self.followers.is_empty() || self.is_contended(clock) {
            return false;
        }
        self.contended_until = None;
        true
    }

    #[inline]
    fn is_contended(&self, clock: &Clock) -> bool {
        self.contended_until.is_some_and(|until| clock.time() < until)
    }

    /// Leaves the turns to the reactor for the next [`CONTENTION_TIMEOUT`].
    pub fn mark_contended(&mut self, now: Time) {
        self.contended_until = Some(now + CONTENTION_TIMEOUT);
        if self.poller.is_some() {
            self.wake_reactor();
        }
    }

    /// Brings the reactor's checks back to their shortest interval.
    pub fn note_burst(&mut self) {
        self.has_burst = true;
        if self.standby_interval > MIN_STANDBY_INTERVAL {
            self.standby_interval = MIN_STANDBY_INTERVAL;
            self.wake_reactor();
        }
    }

    pub fn add_follower(&mut self, thread: &Thread) {
        self.followers.push(thread.clone());
    }

    pub fn remove_follower(&mut self, thread: &Thread) {
        self.followers.retain(|follower| follower.id() != thread.id());
    }

    pub fn has_several_followers(&self) -> bool {
        self.followers.len() > 1
    }

    pub fn wake_first_follower(&self) {
        if let Some(follower) = self.followers.first() {
            follower.unpark();
        }
    }

    pub fn wake_followers(&self) {
        for follower in &self.followers {
            follower.unpark();
        }
    }

    pub fn set_reactor_thread(&mut self, thread: Thread) {
        self.reactor_thread = Some(thread);
    }

    pub fn reactor_is_driving(&self) -> bool {
        self.reactor == ReactorState::Driving
    }

    pub fn wake_reactor(&mut self) {
        if self.reactor == ReactorState::Parked {
            self.reactor = ReactorState::StandingBy;
        }
        if let Some(thread) = &self.reactor_thread {
            thread.unpark();
        }
    }

    /// One of the reactor's checks. The reactor is needed if the node is contended, or if no application
    /// thread has ended a turn since the last check. Tasks that are to be woken first are moved to `tasks`.
    pub fn next_reactor_step(&mut self, clock: &Clock, tasks: &mut Vec<Waker>) -> ReactorStep {
        if !self.deputy.left_tasks.is_empty() {
            self.take_left_tasks(tasks);
            self.begin_absence();
            return ReactorStep::WakeTasks;
        }
        let returns = std::mem::take(&mut self.returns);
        let had_burst = std::mem::take(&mut self.has_burst);
        self.standby_interval = if returns >= FREQUENT_RETURNS && !had_burst {
            (self.standby_interval * 2).min(MAX_STANDBY_INTERVAL)
        } else {
            MIN_STANDBY_INTERVAL
        };

        let is_needed = returns == 0 || self.is_contended(clock);
        if is_needed && let Some(poller) = self.poller.take() {
            self.reactor = ReactorState::Driving;
            ReactorStep::Drive(poller)
        } else if returns == 0 {
            self.reactor = ReactorState::Parked;
            ReactorStep::Park
        } else {
            self.reactor = ReactorState::StandingBy;
            ReactorStep::StandBy(self.standby_interval)
        }
    }

    /// Whether exactly one thread waits, and may take the turns over from the reactor.
    pub fn has_lone_follower(&self, clock: &Clock) -> bool {
        self.followers.len() == 1 && !self.is_contended(clock)
    }

    /// Takes the poller back from the reactor, and wakes the followers to take it.
    pub fn relieve_reactor(&mut self, poller: Box<Poller>) {
        debug_assert!(self.poller.is_none() && self.reactor == ReactorState::Driving);
        self.poller = Some(poller);
        self.reactor = ReactorState::StandingBy;
        self.wake_followers();
    }
}

/// The reactor's absences, and the deputy.
impl DriverState {
    /// Takes the poller back from the reactor, which has tasks to wake.
    pub fn send_reactor_away(&mut self, poller: Box<Poller>) {
        debug_assert!(self.poller.is_none() && self.reactor == ReactorState::Driving);
        self.poller = Some(poller);
        self.begin_absence();
    }

    fn begin_absence(&mut self) {
        self.reactor = ReactorState::Away;
        self.deputy.has_new_absence = true;
        if self.deputy.is_parked {
            self.wake_deputy();
        }
    }

    pub fn reactor_is_away(&self) -> bool {
        self.reactor == ReactorState::Away
    }

    pub fn set_deputy_thread(&mut self, thread: Thread) {
        self.deputy.thread = Some(thread);
    }

    pub fn wake_deputy(&mut self) {
        self.deputy.is_parked = false;
        if let Some(thread) = &self.deputy.thread {
            thread.unpark();
        }
    }

    /// One of the deputy's checks. The deputy is needed if one absence of the reactor has lasted since the last.
    pub fn next_deputy_step(&mut self) -> DeputyStep {
        if std::mem::take(&mut self.deputy.has_new_absence) {
            DeputyStep::StandBy
        } else if self.reactor_is_away() {
            self.poller.take().map_or(DeputyStep::StandBy, DeputyStep::TakeTurn)
        } else {
            self.deputy.is_parked = true;
            DeputyStep::Park
        }
    }

    /// Takes the poller back from the deputy, with the `tasks` that are to be woken.
    pub fn end_deputy_turn(&mut self, poller: Box<Poller>, tasks: &mut Vec<Waker>) {
        self.poller = Some(poller);
        self.deputy.left_tasks.append(tasks);
        if !self.reactor_is_away() {
            self.wake_reactor();
        }
    }

    pub fn take_left_tasks(&mut self, tasks: &mut Vec<Waker>) {
        tasks.append(&mut self.deputy.left_tasks);
    }
}
