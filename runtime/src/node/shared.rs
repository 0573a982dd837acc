//! The state that a node's threads share, and the one way in to its engine.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use fanfare_multicast::seal::KeyStore;
use fanfare_multicast::socket;
use fanfare_multicast::{Now, Sequence, Time};

use super::alarm::Alarm;
use super::driver::{Roles, WaitMode};
use super::outbound::OutboundSocket;
use super::sockets::Sockets;
use super::turn::Poller;
use crate::base::sync::lock;
use crate::config::{Settings, bell_ports};
use crate::engine::Egress;
use crate::engine::{CallId, Calls, Context, Engine, Host, TimerQueue};
use crate::event::{RecorderAck, ReplyPath, StreamBinding};
use crate::observe::notice::NoticeQueue;
use crate::queue::Effects;
use crate::{Error, Notice};

pub(super) type ThreadHook = Arc<dyn Fn(&str) + Send + Sync>;

/// What is behind the node's main lock.
#[derive(Debug)]
pub(super) struct Core {
    pub engine: Engine,
    pub sockets: Sockets,
    /// The count of failed sends at the last notice, and when that was.
    pub send_errors: (u64, Option<Time>),
}

pub(crate) struct Shared {
    pub settings: Arc<Settings>,
    pub network: Egress,
    pub(super) outbound: Arc<OutboundSocket>,
    pub calls: Arc<Calls>,
    pub(super) core: Mutex<Core>,
    pub(super) roles: Mutex<Roles>,
    pub(super) notices: Mutex<NoticeQueue>,
    pub(super) timers: Arc<TimerQueue>,
    pub(super) alarm: Alarm,
    pub(super) manual: bool,
    /// The descriptor that is readable when a turn is due.
    epoll: OwnedFd,
    started: Instant,
    closed: AtomicBool,
    hook: Option<ThreadHook>,
}

thread_local! {
    /// Wakers on their way from under a lock to being woken, so that this allocates nothing.
    static WAKERS: Cell<Vec<Waker>> = const { Cell::new(Vec::new()) };
}

impl Shared {
    pub(super) fn open(settings: Settings, manual: bool, hook: Option<ThreadHook>) -> Result<Self, Error> {
        let (options, requested) = (settings.socket_options()?, settings.socket_buffer);
        let interface = options.interface.clone();
        let failed = |action: &str| Error::io(format!("{action} on {interface}"));
        let (network, unicast) = socket::open(&options).map_err(failed("open a socket"))?;
        let host = Host {
            address: unicast.address().map_err(failed("open a socket"))?,
            datagram: settings.datagram(interface.address(), interface.mtu()),
            socket_buffer: unicast.granted_buffer().map_err(failed("open a socket"))?,
            seed: RandomState::new().hash_one((std::process::id(), SystemTime::now())),
        };
        let reactor = || -> io::Result<_> {
            let poller = Poller::new()?;
            Ok((
                Sockets::new(poller.registry(), unicast, options)?,
                Alarm::new(poller.registry())?,
                poller.descriptor()?,
                poller,
            ))
        };
        let (mut sockets, alarm, epoll, poller) = reactor().map_err(Error::io("set up polling"))?;
        match settings.address_of(settings.discovery_group, host.address) {
            Some(group) => {
                sockets.join(settings.discovery_group).map_err(failed(&format!("join {group}")))?
            }
            None => sockets.use_bell(bell_ports(settings.domain, settings.port)),
        }
        let (settings, timers) = (Arc::new(settings), Arc::<TimerQueue>::default());
        let mut engine = Engine::new(Arc::clone(&settings), host, Arc::clone(&timers), Now::default());
        let keyring = &settings.keyring;
        let key_store = keyring.is_keyed().then(|| Arc::new(KeyStore::new(settings.domain, &keyring.scopes)));
        key_store.iter().for_each(|key_store| engine.lock_with(Arc::clone(key_store)));
        if host.socket_buffer < requested {
            engine.output.notices.push(Notice::BufferClamped { requested, granted: host.socket_buffer });
        }
        let outbound = Arc::new(OutboundSocket::new(network));
        let shared = Self {
            calls: Arc::clone(&engine.calls),
            core: Mutex::new(Core { engine, sockets, send_errors: (0, None) }),
            roles: Mutex::new(Roles::new(poller)),
            notices: Mutex::default(),
            started: Instant::now(),
            closed: AtomicBool::new(false),
            settings,
            network: Egress::new(outbound.clone(), key_store),
            outbound,
            timers,
            alarm,
            manual,
            epoll,
            hook,
        };
        shared.run(|_, _| ());
        Ok(shared)
    }

    #[inline]
    pub fn time(&self) -> Time {
        Time::ZERO + self.started.elapsed()
    }

    #[inline]
    pub fn now(&self) -> Now {
        Now { time: self.time(), wall: SystemTime::now().into() }
    }

    /// `time` on the standard library's clock, or `None` if it never comes.
    pub fn instant(&self, time: Time) -> Option<Instant> {
        self.started.checked_add(time.since(Time::ZERO)).filter(|_| time != Time::NEVER)
    }

    /// When `timeout` from now is over. The two extremes need no clock.
    #[inline]
    pub fn deadline(&self, timeout: Duration) -> Time {
        match timeout {
            Duration::ZERO => Time::ZERO,
            Duration::MAX => Time::NEVER,
            _ => self.time() + timeout,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(super) fn close(&self) {
        // A neighbour that hears the goodbye takes the bell over.
        lock(&self.core).sockets.close_bell();
        self.run(|engine, cx| engine.say_goodbye(cx));
        self.closed.store(true, SeqCst);
        self.dismiss_drivers();
        let mut readers = Vec::new();
        self.inspect(|engine| engine.wake_everyone(&mut readers));
        lock(&self.notices).wake(&mut readers);
        readers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn export(&self) -> &OwnedFd {
        self.alarm.keep_armed();
        self.alarm.ring_by(&self.timers, self.time());
        &self.epoll
    }

    /// Starts a thread that runs the application's hook first.
    pub fn spawn<T: Send + 'static>(
        &self,
        name: &'static str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<JoinHandle<T>, Error> {
        let hook = self.hook.clone();
        let hooked = move || {
            hook.inspect(|hook| hook(name));
            work()
        };
        std::thread::Builder::new().name(name.into()).spawn(hooked).map_err(Error::io("start a thread"))
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&mut Engine) -> T) -> T {
        look(&mut lock(&self.core).engine)
    }

    /// Runs `change` on the engine, and then does all that follows from it.
    pub fn run<T>(&self, change: impl FnOnce(&mut Engine, &Context<'_, Egress>) -> T) -> T {
        let mut core = lock(&self.core);
        let cx = Context { now: self.now(), network: &self.network };
        let result = change(&mut core.engine, &cx);
        // Timers are left to the next turn, which reads the sockets first: after a pause, what
        // looks overdue has usually been answered.
        self.conclude(core, &cx);
        self.timers_changed(cx.now.time);
        result
    }

    /// Lets the engine send, carries out its output, and wakes whoever it names once the lock is free.
    pub(super) fn conclude(&self, mut core: MutexGuard<'_, Core>, cx: &Context<'_, Egress>) {
        if !self.is_closed() {
            core.change_memberships();
            core.engine.poll(cx, false);
            core.change_memberships();
            core.check_sends(self.outbound.counters(), cx.now.time);
        }
        let output = &mut core.engine.output;
        self.post(output.notices.drain(..), &mut output.effects);
        if !output.effects.wakers.is_empty() {
            let mut wakers = WAKERS.try_with(Cell::take).unwrap_or_default();
            wakers.append(&mut output.effects.wakers);
            drop(core);
            wakers.drain(..).for_each(Waker::wake);
            let _ = WAKERS.try_with(|spare| spare.set(wakers));
        }
    }

    fn post(&self, notices: impl Iterator<Item = Notice>, effects: &mut Effects) {
        let losses = effects.losses.drain(..).map(|(consumer, loss)| Notice::Loss { consumer, loss });
        for notice in losses.chain(notices) {
            lock(&self.notices).post(notice, self.time(), &mut effects.wakers);
        }
    }

    /// Does what a consumer's call on its inbox has left to do.
    #[inline]
    pub fn apply(&self, effects: &mut Effects) {
        if !effects.freed.is_empty() || !effects.alarms.is_empty() {
            self.run(|engine, _| {
                engine.output.effects.freed.append(&mut effects.freed);
                engine.output.effects.alarms.append(&mut effects.alarms);
            });
        }
        if !effects.losses.is_empty() || !effects.wakers.is_empty() {
            self.post(std::iter::empty(), effects);
            effects.wakers.drain(..).for_each(Waker::wake);
        }
    }

    pub fn set_call_alarm(&self, call: CallId, at: Time) {
        self.calls.set_alarm(call, at, &self.timers);
        self.timers_changed(self.time());
    }

    /// The agenda may have a new earliest entry.
    pub fn timers_changed(&self, now: Time) {
        self.alarm.ring_by(&self.timers, now);
    }

    /// Waits until `holds` is true of the engine, and says whether that was before `deadline`.
    pub fn wait_for_engine(&self, deadline: Time, holds: impl Fn(&Engine) -> bool) -> bool {
        let check = |waker: &Waker| {
            self.inspect(|engine| {
                engine.watch(waker);
                (holds(engine) || self.is_closed()).then_some(())
            })
        };
        self.block_on(deadline, WaitMode::Background, check).is_some()
    }
}

impl ReplyPath for Weak<Shared> {
    fn send(&self, binding: &StreamBinding, sequence: u64, answer: Result<Vec<u8>, String>) {
        if let Some(shared) = self.upgrade() {
            shared.run(|engine, _| {
                engine.reply(binding.node, (binding.stream, Sequence(sequence)), binding.index, answer)
            });
        }
    }

    fn give_receipt(&self, binding: &StreamBinding, word: RecorderAck) {
        if let Some((shared, log)) = self.upgrade().zip(binding.recorder) {
            shared.run(|engine, _| {
                engine.give_receipt(binding.node, (binding.stream, binding.index), log, word)
            });
        }
    }

    fn ask_for_resend(&self, binding: &StreamBinding) {
        if let Some(shared) = self.upgrade() {
            shared.run(|engine, cx| engine.ask_for_resend(binding.stream, binding.index, cx.now));
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("settings", &self.settings).finish_non_exhaustive()
    }
}
