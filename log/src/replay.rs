//! Sends recorded events again.

use std::time::{Duration, Instant, SystemTime};

use fanfare::{SendError, StructuredSupplier};

use crate::{Error, Gap, Records};

/// A wait asks this often whether to go on.
const GLANCE: Duration = Duration::from_millis(100);

/// How fast events are replayed.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Speed {
    /// This many times as fast as the recorder received them. `Times(1.0)` is the recorded pace.
    Times(f64),
    /// As fast as the consumers take them.
    Full,
}

impl Records {
    /// Sends the events through `supplier`, typed ones as typed, and returns how many. Notes of loss are not sent.
    pub fn replay(self, supplier: &mut StructuredSupplier, speed: Speed) -> Result<u64, Error> {
        self.replay_with(supplier, speed, |_| (), |_| true)
    }

    /// Like [`replay`](Self::replay). It gives notes of loss to `on_gap`, and the [`progress`](Self::progress)
    /// to `go_on`, for each event and during waits.
    pub fn replay_with(
        mut self,
        supplier: &mut StructuredSupplier,
        speed: Speed,
        mut on_gap: impl FnMut(&Gap),
        mut go_on: impl FnMut(f64) -> bool,
    ) -> Result<u64, Error> {
        let times = if let Speed::Times(times) = speed { times } else { f64::INFINITY };
        if times.is_nan() || times <= 0.0 {
            return Err(Error::invalid(format_args!("the speed is {times}, and must be above 0")));
        }
        let (mut start, mut sent) = (None::<(Instant, SystemTime)>, 0);
        while let Some(record) = self.next_with(&mut go_on).transpose()? {
            if let Some(gap) = record.gap() {
                on_gap(&gap);
                continue;
            }
            let received = record.event().meta().received();
            let (started, first) = *start.get_or_insert_with(|| (Instant::now(), received));
            let apart = received.duration_since(first).unwrap_or_else(|earlier| earlier.duration());
            let due = Duration::try_from_secs_f64(apart.as_secs_f64() / times).unwrap_or(Duration::MAX);
            loop {
                if !go_on(self.progress()) {
                    return Ok(sent);
                }
                if let Some(left) = (!due.is_zero()).then(|| due.checked_sub(started.elapsed())).flatten() {
                    std::thread::sleep(left.min(GLANCE));
                    continue;
                }
                match supplier.timeout(GLANCE).send_raw(record.event()) {
                    Ok(()) => break sent += 1,
                    Err(SendError::TimedOut) => {}
                    Err(SendError::Closed) => return Err(Error::closed()),
                    Err(error) => {
                        return Err(Error::invalid(format_args!(
                            "cannot send record {}: {error}",
                            record.id()
                        )));
                    }
                }
            }
        }
        Ok(sent)
    }
}
