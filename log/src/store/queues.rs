//! The stored side of durable subscriptions: their positions and their dead letters.

use std::collections::BTreeMap;
use std::ops::Range;

use fanfare::{Filter, Pattern};

use super::{Db, Writing};
use crate::block::time;
use crate::error::Fault;
use crate::{DeadLetter, ErrorKind, Subscription};

/// What has been handed out, or is to be sent again, and is not acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pending {
    /// How many records from this id on were gone when it was handed out, or 0 if it is a record.
    pub span: u64,
    pub attempts: u32,
    /// The consumer that has it, or 0.
    pub holder: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Queue {
    pub name: String,
    pub pattern: Pattern,
    pub filter: Filter,
    pub attempts: u32,
    /// Every earlier record is pending, acknowledged, dead or not wanted.
    pub next_id: u64,
    pub lost: u64,
    pub pending: BTreeMap<u64, Pending>,
}

const PENDING_BYTES: usize = 32;

impl Db {
    pub fn find_queue(&self, name: &str) -> Result<Option<Queue>, Fault> {
        let sql =
            "SELECT pattern, filter, attempts, next_id, lost, pending FROM subscriptions WHERE name = ?";
        let row =
            self.first(sql, [name], |row| <(String, Vec<u8>, u32, u64, u64, Vec<u8>)>::try_from(row))?;
        let Some((pattern, filter, attempts, next_id, lost, pending)) = row else { return Ok(None) };
        let damaged = || Fault::new(ErrorKind::Damaged, format_args!("the subscription {name:?} is damaged"));
        let (pattern, filter) =
            Pattern::parse(&pattern).ok().zip(Filter::from_bytes(&filter).ok()).ok_or_else(damaged)?;
        let entry = |bytes: &[u8]| {
            let [id, span, attempts, holder] =
                std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]));
            (id, Pending { span, attempts: attempts as u32, holder })
        };
        let pending: BTreeMap<_, _> = pending.chunks_exact(PENDING_BYTES).map(entry).collect();
        if pending.iter().any(|(id, pending)| id.saturating_add(pending.span.max(1)) > next_id) {
            return Err(damaged());
        }
        Ok(Some(Queue { name: name.into(), pattern, filter, attempts, next_id, lost, pending }))
    }

    pub fn queue(&self, name: &str) -> Result<Queue, Fault> {
        self.find_queue(name)?.ok_or_else(|| {
            Fault::new(ErrorKind::NotFound, format_args!("there is no subscription called {name:?}"))
        })
    }

    pub fn queue_names(&self) -> Result<Vec<String>, Fault> {
        self.all("SELECT name FROM subscriptions ORDER BY name", [], |row| row.get(0))
    }

    pub fn save_queue(&self, queue: &Queue) -> Result<(), Fault> {
        let Queue { name, pattern, filter, attempts, next_id, lost, pending } = queue;
        let words = pending
            .iter()
            .flat_map(|(id, pending)| [*id, pending.span, pending.attempts.into(), pending.holder]);
        let pending: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
        let sql = "INSERT INTO subscriptions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) \
                   ON CONFLICT DO UPDATE SET attempts = ?4, next_id = ?5, lost = ?6, pending = ?7";
        self.run(sql, (name, pattern.as_str(), filter.to_bytes(), attempts, next_id, lost, pending)).map(drop)
    }

    pub fn remove_queue(&self, name: &str) -> Result<(), Fault> {
        if self.run("DELETE FROM subscriptions WHERE name = ?", [name])? == 0 {
            self.queue(name)?;
        }
        self.run("DELETE FROM dead_letters WHERE name = ?", [name]).map(drop)
    }

    pub fn subscription(&self, name: &str) -> Result<Subscription, Fault> {
        let Queue { name, pattern, filter, attempts, next_id, lost, pending } = self.queue(name)?;
        let dead_letters =
            self.number("SELECT count(*) FROM dead_letters WHERE name = ?", [&name])?.unwrap_or_default();
        let position = pending.keys().next().copied().unwrap_or(next_id);
        Ok(Subscription {
            name,
            pattern,
            filter,
            attempts,
            position,
            unacknowledged: pending.len() as u64,
            dead_letters,
            lost,
        })
    }

    pub fn dead_letters(&self, name: &str, ids: Range<u64>, limit: u32) -> Result<Vec<DeadLetter>, Fault> {
        let sql = "SELECT record, time, attempts, reason FROM dead_letters \
                   WHERE name = ? AND record >= ? AND record < ? ORDER BY record LIMIT ?";
        self.all(sql, (name, ids.start, ids.end, limit), |row| {
            Ok(DeadLetter {
                id: row.get(0)?,
                time: time(row.get(1)?),
                attempts: row.get(2)?,
                reason: row.get(3)?,
            })
        })
    }

    /// Returns the ids of those that it removed.
    pub fn remove_dead_letters(&self, name: &str, ids: Range<u64>) -> Result<Vec<u64>, Fault> {
        let sql = "DELETE FROM dead_letters WHERE name = ? AND record >= ? AND record < ? RETURNING record";
        self.all(sql, (name, ids.start.min(i64::MAX as u64), ids.end.min(i64::MAX as u64)), |row| row.get(0))
    }
}

impl Writing<'_> {
    /// Moves a pending record to the dead letters.
    pub fn bury(&self, queue: &mut Queue, id: u64, reason: &str) -> Result<(), Fault> {
        let attempts = queue.pending.remove(&id).map_or(0, |pending| pending.attempts);
        self.db
            .run(
                "INSERT OR REPLACE INTO dead_letters VALUES (?, ?, ?, ?, ?)",
                (id, &queue.name, self.time(), attempts, reason),
            )
            .map(drop)
    }
}
