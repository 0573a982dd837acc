//! A log's settings and counters, and the state and alarms that follow from them.

use std::time::SystemTime;

use super::{Db, News, Writing};
use crate::block::time;
use crate::error::Fault;
use crate::{ErrorKind, Settings, State, Status, WhenFull};

/// An alarm is raised again once the size has fallen by so many percent, which wrapping alone never does.
const REARM: u64 = 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Head {
    pub id: u64,
    pub settings: Settings,
    empty_pages: u64,
    pub next_id: u64,
    pub last_time: u64,
    pub records: u64,
    pub is_locked: bool,
    /// The bytes that did not fit, while it is full.
    pub wanted: u64,
    /// The percentage up to which alarms have been raised.
    pub level: u64,
    /// The state that was last announced.
    pub announced: State,
    pub lost: u64,
    /// Those of them that no record tells of yet.
    pub unnoted: u64,
    pub skipped: u64,
    pub repeats: u64,
}

impl Head {
    pub fn count_lost(&mut self, count: u64) {
        (self.lost, self.unnoted) = (self.lost.saturating_add(count), self.unnoted.saturating_add(count));
    }

    pub fn state(&self, now: SystemTime) -> State {
        match self {
            Self { is_locked: true, .. } => State::Locked,
            _ if !self.settings.is_on_duty(now) => State::OffDuty,
            Self { wanted: 1.., .. } => State::Full,
            _ => State::Ready,
        }
    }

    /// About the most bytes in a block, unless one event is larger. A small log has small ones, so that it
    /// fills and wraps in small steps.
    pub fn block_bytes(&self) -> u64 {
        self.settings.max_size.map_or(u64::MAX, |size| size / 16).min(64 * 1024)
    }
}

impl Db {
    pub fn head(&self) -> Result<Head, Fault> {
        let sql = "SELECT id, settings, empty_pages, next_id, last_time, records, is_locked, wanted, level, state, \
                   lost, skipped, repeats, unnoted FROM log";
        let head = self.first(sql, [], |row| {
            let texts =
                Settings::from_text(row.get_ref(1)?.as_str()?).zip(State::named(row.get_ref(9)?.as_str()?));
            let Some((settings, announced)) = texts else { return Ok(None) };
            Ok(Some(Head {
                id: row.get(0)?,
                settings,
                empty_pages: row.get(2)?,
                next_id: row.get(3)?,
                last_time: row.get(4)?,
                records: row.get(5)?,
                is_locked: row.get(6)?,
                wanted: row.get(7)?,
                level: row.get(8)?,
                announced,
                lost: row.get(10)?,
                skipped: row.get(11)?,
                repeats: row.get(12)?,
                unnoted: row.get(13)?,
            }))
        })?;
        head.flatten().ok_or_else(|| Fault::new(ErrorKind::Damaged, "the log's settings are damaged"))
    }

    pub(super) fn save_head(&self, head: &Head) -> Result<(), Fault> {
        let sql = "UPDATE log SET settings = ?, next_id = ?, last_time = ?, records = ?, is_locked = ?, wanted = ?, \
                   level = ?, state = ?, lost = ?, skipped = ?, repeats = ?, unnoted = ?, writes = writes + 1";
        let Head { next_id, last_time, records, is_locked, wanted, level, skipped, repeats, .. } = *head;
        // A peer can claim any loss.
        let [lost, unnoted] = [head.lost, head.unnoted].map(|count| count.min(i64::MAX as u64));
        let (settings, state) = (head.settings.to_text(), head.announced.to_string());
        self.run(
            sql,
            (
                settings, next_id, last_time, records, is_locked, wanted, level, state, lost, skipped,
                repeats, unnoted,
            ),
        )
        .map(drop)
    }

    pub(super) fn used_pages(&self) -> Result<u64, Fault> {
        let pragma = |sql| self.number(sql, []).map(Option::unwrap_or_default);
        Ok(pragma("PRAGMA page_count")?.saturating_sub(pragma("PRAGMA freelist_count")?))
    }

    /// The bytes of the pages that are in use, beyond those of an empty log.
    pub(super) fn size(&self, head: &Head) -> Result<u64, Fault> {
        Ok(self.used_pages()?.saturating_sub(head.empty_pages)
            * self.number("PRAGMA page_size", [])?.unwrap_or_default())
    }

    /// What the file knows of the status.
    pub fn status(&self) -> Result<Status, Fault> {
        let (head, now) = (self.head()?, SystemTime::now());
        Ok(Status {
            state: head.state(now),
            is_full: head.wanted > 0,
            is_off_duty: !head.settings.is_on_duty(now),
            is_locked: head.is_locked,
            failure: None,
            has_recorder: false,
            size: self.size(&head)?,
            records: head.records,
            ids: self.first_id_from(0)?.unwrap_or(head.next_id)..head.next_id,
            oldest: self.oldest_time()?.map(time),
            newest: self.number("SELECT max(time) FROM blocks", [])?.map(time),
            lost: head.lost,
            skipped: head.skipped,
            repeats: head.repeats,
            settings: head.settings,
        })
    }
}

impl Writing<'_> {
    pub fn state(&self) -> State {
        self.head.state(self.now)
    }

    /// Does what follows from the size and the time. It ends every transaction.
    pub fn review(&mut self) -> Result<(), Fault> {
        self.expire()?;
        match self.head.settings.max_size {
            Some(max_size) => self.review_size(max_size)?,
            None => (self.head.wanted, self.head.level) = (0, 0),
        }
        let state = self.state();
        if std::mem::replace(&mut self.head.announced, state) != state {
            self.db.announce(&News::State(state))?;
        }
        Ok(())
    }

    fn review_size(&mut self, max_size: u64) -> Result<(), Fault> {
        let (size, head) = (self.db.size(&self.head)?, &mut self.head);
        let has_room = size + head.wanted.max(head.block_bytes()) <= max_size || head.records == 0;
        if has_room || head.settings.when_full == WhenFull::Wrap {
            head.wanted = 0;
        }
        let level = if head.wanted > 0 || self.has_wrapped { 100 } else { (size * 100 / max_size).min(100) };
        for &percent in
            head.settings.alarms.iter().filter(|alarm| (head.level + 1..=level).contains(&u64::from(**alarm)))
        {
            self.db.announce(&News::Threshold { percent, size, max_size })?;
        }
        let slack =
            if head.settings.when_full == WhenFull::Wrap { REARM + 100 * 8192 / max_size } else { REARM };
        if level > head.level || level + slack < head.level || head.records == 0 {
            head.level = level;
        }
        Ok(())
    }
}
