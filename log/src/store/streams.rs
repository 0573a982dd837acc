//! The table `streams`: how far each supplier has been recorded, by which a recorder knows repeats and loss.
//!
//! Supplier ids and sequences use all 64 bits, so they are stored as the signed integers with the same bits.

use fanfare::SupplierId;

use super::db::Db;
use super::error::StoreError;

/// About the most suppliers whose position is kept. Those that have been silent for longest are forgotten.
const MAX_STREAMS: u64 = 65_536;
/// Enforcing [`MAX_STREAMS`] walks an index, so only about one new supplier in this many does it.
const NEW_STREAMS_PER_TRIM: u64 = 256;

/// How far one supplier's events have been recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamPosition {
    /// Every event from this sequence up to `next` has been stored if it is on the recorder's subjects, which
    /// is what a persistent supplier is told.
    pub stored_from: u64,
    /// The sequence that is expected next. An earlier event is a repeat, whether or not it was stored.
    pub next: u64,
    /// The run of the recorder that last saw the supplier. It shows whether the recorder has restarted since.
    pub run_id: u64,
    /// When the latest event was sent, by the supplier's clock. An event of history that was never sent live has no
    /// sequence, so this tells whether it is a repeat.
    pub last_sent: u64,
    pub phase: Phase,
}

/// Whether a supplier's latest event was live, or of the history that it keeps for late joiners.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Live = 0,
    /// More of the history may follow.
    InHistory = 1,
    /// The history has ended, and no live event has followed yet.
    AfterHistory = 2,
}

impl StreamPosition {
    /// Moves past events that were not stored, so that `sequence` is expected next.
    #[inline]
    pub fn skip_to(&mut self, sequence: u64) {
        self.stored_from = sequence;
        self.next = sequence;
    }
}

pub(crate) fn load(db: &Db, source: SupplierId) -> Result<Option<StreamPosition>, StoreError> {
    let sql = "SELECT first, next, run, sent, phase FROM streams WHERE source = ?";
    db.query_first(sql, [u64::from(source) as i64], |row| {
        let (first, next, run_id, last_sent, phase) = <(i64, i64, u64, u64, usize)>::try_from(row)?;
        let phase = [Phase::Live, Phase::InHistory].get(phase).copied().unwrap_or(Phase::AfterHistory);
        Ok(StreamPosition { stored_from: first as u64, next: next as u64, run_id, last_sent, phase })
    })
}

/// Stores the position of `source`, which was last heard of at `time`.
pub(crate) fn save(
    db: &Db,
    source: SupplierId,
    position: StreamPosition,
    time: u64,
) -> Result<(), StoreError> {
    let source = u64::from(source);
    let StreamPosition { stored_from, next, run_id, last_sent, phase } = position;
    let params = (stored_from as i64, next as i64, run_id, last_sent, phase as u8, time, source as i64);
    let updated = db.execute(
        "UPDATE streams SET first = ?, next = ?, run = ?, sent = ?, phase = ?, time = ? WHERE source = ?",
        params,
    )?;
    if updated > 0 {
        return Ok(());
    }
    db.execute(
        "INSERT INTO streams (first, next, run, sent, phase, time, source) VALUES (?, ?, ?, ?, ?, ?, ?)",
        params,
    )?;
    // Supplier ids are random, so this picks new suppliers at random.
    if source.is_multiple_of(NEW_STREAMS_PER_TRIM) {
        let sql =
            "DELETE FROM streams WHERE time < (SELECT time FROM streams ORDER BY time DESC LIMIT 1 OFFSET ?)";
        db.execute(sql, [MAX_STREAMS])?;
    }
    Ok(())
}

/// Forgets the suppliers that were last heard of before `time`.
pub(super) fn remove_silent_since(db: &Db, time: u64) -> Result<(), StoreError> {
    db.execute("DELETE FROM streams WHERE time < ?", [time])?;
    Ok(())
}
