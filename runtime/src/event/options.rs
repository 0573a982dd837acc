//! The priority and the times that a supplier gives an event.

use std::time::{Duration, SystemTime};

use fanfare_multicast::Now;

use super::extensions::EventFlags;
use super::{Extensions, Origin};

/// The priority and times of events. What is not set is left to a less specific level.
///
/// The levels are, most specific first: the event (`supplier.with(options)`), its method
/// (`#[event(…)]`), its supplier, and the config file's subject patterns.
///
/// ```
/// use std::time::Duration;
/// use fanfare::EventOptions;
///
/// const FRESH: EventOptions = EventOptions::new().with_ttl(Duration::from_millis(250));
/// let alarm = FRESH.with_priority(100);
/// assert_eq!(alarm.ttl(), FRESH.ttl());
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct EventOptions {
    pub(crate) priority: Option<i16>,
    pub(crate) ttl: Option<Duration>,
    pub(crate) stop_time: Option<SystemTime>,
    pub(crate) delay: Option<Duration>,
    pub(crate) start_time: Option<SystemTime>,
    pub(crate) removal: bool,
    pub(crate) request: bool,
    pub(crate) id: Option<[u8; 16]>,
    pub(crate) origin: Option<Origin>,
}

impl EventOptions {
    /// Options that set nothing.
    pub const fn new() -> Self {
        Self {
            priority: None,
            ttl: None,
            stop_time: None,
            delay: None,
            start_time: None,
            removal: false,
            request: false,
            id: None,
            origin: None,
        }
    }

    /// Sets the priority, where higher is more urgent. The default is 0.
    #[must_use]
    pub const fn with_priority(self, priority: i16) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Sets how long after the send call an event expires. The default is `Duration::MAX`, which is
    /// never. Zero is refused.
    #[must_use]
    pub const fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Sets when an event expires, by the supplier's clock. The default is never. With a ttl as well,
    /// the earlier counts. An event that is sent after it counts as expired at its consumers.
    #[must_use]
    pub const fn with_stop_time(self, time: SystemTime) -> Self {
        Self { stop_time: Some(time), ..self }
    }

    /// Sets for how long after the send call consumers hold an event back. The default is zero. A
    /// delay that lasts until the event expires is refused.
    #[must_use]
    pub const fn with_delay(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Sets until when consumers hold an event back, by the supplier's clock. The default is not at
    /// all. With a delay as well, the later counts. A time that is not before it expires is refused.
    #[must_use]
    pub const fn with_start_time(self, time: SystemTime) -> Self {
        Self { start_time: Some(time), ..self }
    }

    /// Says that the event's key is gone. Consumers see [`Meta::is_removal`](crate::Meta::is_removal), and
    /// a supplier that keeps the last value of each key forgets this one.
    #[must_use]
    pub const fn with_removal(self) -> Self {
        Self { removal: true, ..self }
    }

    /// Names one event, so that a recorder drops a resend of it, by any supplier of the subject, within its
    /// window. The id travels as a digest of 16 bytes. By default an event has none.
    #[must_use]
    pub fn with_id(self, id: impl AsRef<[u8]>) -> Self {
        Self { id: Some(fanfare_multicast::seal::digest(id.as_ref())), ..self }
    }

    /// Says where one event was first sent, for a [relay](crate::relay) or a bridge. A consumer that has had
    /// an event of that origin on the subject drops this one. By default an event has none.
    #[must_use]
    pub const fn with_origin(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// These options, with `fallback` for what they leave open.
    ///
    /// The ttl and the stop time count as one setting, and so do the delay and the start time.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        let end = if self.ttl.is_some() || self.stop_time.is_some() { self } else { fallback };
        let start = if self.delay.is_some() || self.start_time.is_some() { self } else { fallback };
        Self {
            priority: self.priority.or(fallback.priority),
            ttl: end.ttl,
            stop_time: end.stop_time,
            delay: start.delay,
            start_time: start.start_time,
            removal: self.removal || fallback.removal,
            request: self.request,
            id: self.id.or(fallback.id),
            origin: self.origin.or(fallback.origin),
        }
    }

    /// The priority, if it is set.
    pub const fn priority(&self) -> Option<i16> {
        self.priority
    }

    /// The ttl, if it is set.
    pub const fn ttl(&self) -> Option<Duration> {
        self.ttl
    }

    /// The stop time, if it is set.
    pub const fn stop_time(&self) -> Option<SystemTime> {
        self.stop_time
    }

    /// The delay, if it is set.
    pub const fn delay(&self) -> Option<Duration> {
        self.delay
    }

    /// The start time, if it is set.
    pub const fn start_time(&self) -> Option<SystemTime> {
        self.start_time
    }

    /// Whether an event with these options may expire or be held back.
    pub(crate) fn is_timed(&self) -> bool {
        self.ttl.is_some_and(|ttl| ttl != Duration::MAX)
            || self.delay.is_some_and(|delay| !delay.is_zero())
            || self.stop_time.is_some()
            || self.start_time.is_some()
    }

    /// Names the settings that contradict each other whenever the event is sent.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.ttl == Some(Duration::ZERO) {
            Err("ttl is zero, so the event could never be delivered")
        } else if self.delay == Some(Duration::MAX) {
            Err("delay has no end, so the event could never be delivered")
        } else if self.delay.zip(self.ttl).is_some_and(|(delay, ttl)| delay >= ttl) {
            Err("delay is not shorter than ttl, so the event could never be delivered")
        } else if self.start_time.zip(self.stop_time).is_some_and(|(start, stop)| start >= stop) {
            Err("start_time is not before stop_time, so the event could never be delivered")
        } else {
            Ok(())
        }
    }

    /// The marks of an event whose layout or payload says that its priority is `implied`.
    pub(crate) fn marks(
        &self,
        implied: i16,
        clock: impl FnOnce() -> Now,
    ) -> Result<Extensions, &'static str> {
        let priority = self.priority.filter(|priority| *priority != implied);
        let flags = EventFlags { request: self.request, removal: self.removal };
        if !self.is_timed() {
            return Ok(Extensions { priority, flags, id: self.id, ..Extensions::default() });
        }
        self.check()?;
        let Now { time: written, wall } = clock();
        let now = SystemTime::from(wall);
        let until = |time: SystemTime| time.duration_since(now).unwrap_or_default();
        let ttl = self.ttl.filter(|ttl| *ttl != Duration::MAX);
        let lifetime = ttl.into_iter().chain(self.stop_time.map(until)).min();
        let delay = self.delay.max(self.start_time.map(until)).filter(|delay| !delay.is_zero());
        if delay.zip(lifetime).is_some_and(|(delay, lifetime)| delay >= lifetime) {
            return Err(if delay == self.delay {
                "delay lasts until stop_time, so the event could never be delivered"
            } else {
                "start_time is not before the end of ttl, so the event could never be delivered"
            });
        }
        Ok(Extensions {
            priority,
            lifetime,
            delay,
            flags,
            id: self.id,
            written: lifetime.or(delay).map(|_| written),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: EventOptions = EventOptions::new();

    fn secs(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn at(count: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + secs(count)
    }

    fn now() -> Now {
        Now { wall: at(100).into(), ..Now::default() }
    }

    #[test]
    fn times_become_what_remains_of_them_at_the_send() {
        let cases = [
            (NONE.with_ttl(secs(5)), Some(5), None),
            (NONE.with_ttl(secs(5)).with_stop_time(at(103)), Some(3), None),
            (NONE.with_stop_time(at(90)), Some(0), None),
            (NONE.with_delay(secs(2)).with_start_time(at(104)), None, Some(4)),
            (NONE.with_start_time(at(90)), None, None),
            (NONE.with_stop_time(at(160)).or(NONE.with_ttl(secs(1)).with_delay(secs(7))), Some(60), Some(7)),
        ];
        for (options, lifetime, delay) in cases {
            let written = lifetime.or(delay).map(|_| now().time);
            let marks = Extensions {
                priority: None,
                lifetime: lifetime.map(secs),
                delay: delay.map(secs),
                written,
                ..Extensions::default()
            };
            assert_eq!(options.marks(0, now), Ok(marks), "{options:?}");
        }
    }

    #[test]
    fn options_that_change_nothing_take_no_marks_and_read_no_clock() {
        let options = NONE.with_priority(3).with_ttl(Duration::MAX).with_delay(Duration::ZERO);
        assert_eq!(options.marks(3, || unreachable!()), Ok(Extensions::default()));
    }

    #[test]
    fn a_contradiction_is_refused_by_name() {
        let cases = [
            (NONE.with_ttl(Duration::ZERO), "ttl is zero"),
            (NONE.with_delay(Duration::MAX), "delay has no end"),
            (NONE.with_ttl(secs(2)).with_delay(secs(2)), "delay is not shorter than ttl"),
            (NONE.with_start_time(at(5)).with_stop_time(at(5)), "start_time is not before stop_time"),
            (NONE.with_start_time(at(105)).with_ttl(secs(5)), "start_time is not before the end of ttl"),
            (NONE.with_delay(secs(5)).with_stop_time(at(105)), "delay lasts until stop_time"),
        ];
        for (options, name) in cases {
            assert!(options.marks(0, now).unwrap_err().starts_with(name), "{name}");
        }
    }
}
