//! Reads blocks, checks them, and walks their records.

use std::collections::HashMap;
use std::ops::Range;

use fanfare::raw::{Layout, Matcher, Parts};
use fanfare::{Filter, Pattern};

use super::Db;
use crate::block::{self, Entry, time};
use crate::error::Fault;
use crate::{ErrorKind, Record};

/// With more, a reader starts afresh.
const LAYOUTS: usize = 1024;

pub(super) fn checksum(time: u64, data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&time.to_le_bytes());
    hasher.update(data);
    hasher.finalize()
}

/// The records that a reader wants.
#[derive(Debug)]
pub(crate) struct Selection {
    pattern: Option<Pattern>,
    matcher: Option<Matcher>,
    /// The last subject, and whether the pattern matches it.
    subject: (String, bool),
}

impl Selection {
    pub fn new(pattern: Option<Pattern>, filter: Filter) -> Self {
        Self {
            pattern,
            matcher: (filter != Filter::all()).then(|| Matcher::new(filter)),
            subject: Default::default(),
        }
    }

    pub fn is_all(&self) -> bool {
        self.pattern.is_none() && self.matcher.is_none()
    }

    #[inline]
    pub fn has_subject(&mut self, subject: &str) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        if self.subject.0 != subject {
            subject.clone_into(&mut self.subject.0);
            self.subject.1 = pattern.matches(subject);
        }
        self.subject.1
    }

    #[inline]
    pub fn matches(&mut self, parts: &Parts<'_>) -> bool {
        self.has_subject(parts.subject) && self.matcher.as_mut().is_none_or(|matcher| matcher.matches(parts))
    }
}

/// The schemas that a reader has met, by id. An id is never used again.
#[derive(Debug, Default)]
pub(crate) struct Layouts(HashMap<u64, Layout>);

impl Layouts {
    /// `None` if it is missing or damaged.
    fn get(&mut self, db: &Db, id: u64) -> Result<Option<Layout>, Fault> {
        if let Some(known) = self.0.get(&id) {
            return Ok(Some(known.clone()));
        }
        if self.0.len() == LAYOUTS {
            self.0.clear();
        }
        let stored: Option<(u32, Vec<u8>)> =
            db.first("SELECT checksum, data FROM schemas WHERE id = ?", [id as i64], |row| row.try_into())?;
        let sound = stored.filter(|(sum, data)| *sum == checksum(0, data));
        Ok(sound
            .and_then(|(_, data)| Layout::from_bytes(&data).ok())
            .inspect(|layout| _ = self.0.insert(id, layout.clone())))
    }
}

#[derive(Debug)]
pub(crate) struct Block {
    /// Those that it was written with. Some may have been deleted since.
    pub ids: Range<u64>,
    pub time: u64,
    pub records: u64,
    /// `None` if it is damaged.
    data: Option<Vec<u8>>,
}

impl Block {
    fn damage(&self) -> Fault {
        let (first, last) = (self.ids.start, self.ids.end - 1);
        Fault::new(ErrorKind::Damaged, format_args!("the block of records {first} to {last} is damaged"))
    }

    pub fn entries(&self) -> block::Reader<'_> {
        block::Reader::new(self.data.as_deref().unwrap_or_default())
    }

    /// Calls `visit` for each record.
    #[inline]
    pub fn visit(
        &self,
        db: &Db,
        layouts: &mut Layouts,
        mut visit: impl FnMut(&Entry<'_>, &Parts<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (logged, mut used) = (time(self.time), Vec::<(u64, Layout)>::new());
        self.data.as_ref().ok_or_else(|| self.damage())?;
        for entry in self.entries() {
            let entry =
                entry.ok().filter(|entry| self.ids.contains(&entry.id)).ok_or_else(|| self.damage())?;
            let at = used.iter().position(|(schema, _)| *schema == entry.schema).unwrap_or(used.len());
            if at == used.len() {
                used.push((entry.schema, layouts.get(db, entry.schema)?.ok_or_else(|| self.damage())?));
            }
            visit(&entry, &entry.parts(&used[at].1, logged))?;
        }
        Ok(())
    }

    pub fn record(&self, entry: &Entry<'_>, parts: &Parts<'_>) -> Result<Record, Fault> {
        let event = parts.to_event().map_err(|_| self.damage())?;
        Ok(Record { id: entry.id, time: time(self.time), event, is_gap: entry.is_gap })
    }
}

impl Db {
    /// The first id of the first block that was logged at this time or later.
    pub fn first_id_from(&self, time: u64) -> Result<Option<u64>, Fault> {
        self.number("SELECT first_id FROM blocks WHERE time >= ? ORDER BY time, last_id LIMIT 1", [time])
    }

    /// The first block that may hold some of `ids`, or the last. It takes all up to that block's far end
    /// out of `ids`, and all of them if there is none or it fails.
    pub fn take_block(&self, ids: &mut Range<u64>, backwards: bool) -> Result<Option<Block>, Fault> {
        let wanted = std::mem::replace(ids, ids.end..ids.end);
        if wanted.is_empty() {
            return Ok(None);
        }
        let find = |sql, id: u64| {
            self.first(sql, [id], |row| {
                Ok(Block {
                    ids: row.get(0)?..row.get::<_, u64>(1)? + 1,
                    time: row.get(2)?,
                    records: row.get(3)?,
                    data: None,
                })
            })
        };
        let sql =
            "SELECT first_id, last_id, time, records FROM blocks WHERE last_id >= ? ORDER BY last_id LIMIT 1";
        let mut found = find(sql, if backwards { wanted.end - 1 } else { wanted.start })?;
        if backwards && found.as_ref().is_none_or(|block| block.ids.start >= wanted.end) {
            found = find(
                "SELECT first_id, last_id, time, records FROM blocks WHERE last_id < ? ORDER BY last_id DESC LIMIT 1",
                wanted.end,
            )?;
        }
        let Some(mut block) =
            found.filter(|block| block.ids.start < wanted.end && block.ids.end > wanted.start)
        else {
            return Ok(None);
        };
        let stored: Result<Option<(u32, Vec<u8>)>, _> =
            self.first("SELECT checksum, data FROM blocks WHERE last_id = ?", [block.ids.end - 1], |row| {
                row.try_into()
            });
        block.data = match stored {
            Err(Fault(ErrorKind::Damaged, _)) => None,
            stored => stored?.filter(|(sum, data)| *sum == checksum(block.time, data)).map(|(_, data)| data),
        };
        *ids = if backwards {
            wanted.start..block.ids.start.max(wanted.start)
        } else {
            block.ids.end.min(wanted.end)..wanted.end
        };
        Ok(Some(block))
    }
}
