//! How far each supplier has been recorded, and the ids of recent events.

use fanfare::SupplierId;

use super::Writing;
use crate::block::span;
use crate::error::Fault;

/// The most suppliers whose place is kept. Those that have been silent for longest are forgotten.
const STREAMS: u64 = 65_536;

/// One supplier's place in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    /// Every event from `first` up to `next` was stored. Earlier ones are repeats, stored or not.
    pub first: u64,
    pub next: u64,
    /// The run of the recorder that last saw it.
    pub run: u64,
}

// Sources and sequences use all 64 bits, so they are stored as signed.
impl Writing<'_> {
    pub fn place_of(&self, source: SupplierId) -> Result<Option<Place>, Fault> {
        self.db.first(
            "SELECT first, next, run FROM streams WHERE source = ?",
            [u64::from(source) as i64],
            |row| {
                Ok(Place {
                    first: row.get::<_, i64>(0)? as u64,
                    next: row.get::<_, i64>(1)? as u64,
                    run: row.get(2)?,
                })
            },
        )
    }

    pub fn save_place(&self, source: SupplierId, Place { first, next, run }: Place) -> Result<(), Fault> {
        let row = (first as i64, next as i64, run, self.time(), u64::from(source) as i64);
        if self.db.run("UPDATE streams SET first = ?, next = ?, run = ?, time = ? WHERE source = ?", row)?
            == 0
        {
            self.db
                .run("INSERT INTO streams (first, next, run, time, source) VALUES (?, ?, ?, ?, ?)", row)?;
            // Sources are random, so about one new supplier in 256 pays for this.
            if u64::from(source).is_multiple_of(256) {
                self.db.run("DELETE FROM streams WHERE time < (SELECT time FROM streams ORDER BY time DESC LIMIT 1 OFFSET ?)", [STREAMS])?;
            }
        }
        Ok(())
    }

    /// Remembers an event's id, and says whether it is the first on its subject in its window.
    pub fn claim_id(&self, subject: &str, id: u128) -> Result<bool, Fault> {
        let sql =
            "INSERT INTO event_ids VALUES (?1, ?2) ON CONFLICT DO UPDATE SET time = ?2 WHERE time <= ?3";
        let ended = self.time().saturating_sub(span(self.head.settings.id_window));
        let key = [&id.to_le_bytes()[..], &crc32fast::hash(subject.as_bytes()).to_le_bytes()].concat();
        Ok(self.db.run(sql, (key, self.time(), ended))? > 0)
    }
}
