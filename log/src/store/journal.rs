//! The table `journal`: the log's own events, which wait in the file until a process with a node publishes
//! them.

use super::db::Db;
use super::error::StoreError;
use crate::status::State;

/// The most entries that wait. Older ones are dropped.
const MAX_ENTRIES: u64 = 32;

/// The stored form of one of the `LogEvents`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum JournalEntry {
    Created,
    ThresholdCrossed { percent: u8, size: u64, max_size: u64 },
    SettingChanged { name: String, old: String, new: String },
    StateChanged(State),
}

/// The columns `kind`, `a`, `b` and `c`. What the last three mean depends on the kind.
type JournalRow = [String; 4];

impl JournalEntry {
    fn to_row(&self) -> JournalRow {
        match self {
            Self::Created => ["created", "", "", ""].map(String::from),
            Self::ThresholdCrossed { percent, size, max_size } => {
                ["threshold".into(), percent.to_string(), size.to_string(), max_size.to_string()]
            }
            Self::SettingChanged { name, old, new } => ["setting", name, old, new].map(String::from),
            Self::StateChanged(state) => ["state", &state.to_string(), "", ""].map(String::from),
        }
    }

    /// Returns `None` if the row is damaged.
    fn from_row([kind, a, b, c]: JournalRow) -> Option<Self> {
        match kind.as_str() {
            "created" => Some(Self::Created),
            "threshold" => Some(Self::ThresholdCrossed {
                percent: a.parse().ok()?,
                size: b.parse().ok()?,
                max_size: c.parse().ok()?,
            }),
            "setting" => Some(Self::SettingChanged { name: a, old: b, new: c }),
            _ => State::from_name(&a).map(Self::StateChanged),
        }
    }
}

pub(super) fn append(db: &Db, entry: &JournalEntry) -> Result<(), StoreError> {
    db.execute("INSERT INTO journal (kind, a, b, c) VALUES (?, ?, ?, ?)", entry.to_row())?;
    db.execute("DELETE FROM journal WHERE id <= last_insert_rowid() - ?", [MAX_ENTRIES])?;
    Ok(())
}

pub(crate) fn is_empty(db: &Db) -> Result<bool, StoreError> {
    Ok(db.query_number("SELECT min(id) FROM journal", [])?.is_none())
}

/// Empties the journal, and returns its entries, oldest first.
pub(crate) fn take_all(db: &Db) -> Result<Vec<JournalEntry>, StoreError> {
    let rows = db.query_all("SELECT kind, a, b, c FROM journal ORDER BY id", [], |row| {
        Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?])
    })?;
    db.execute("DELETE FROM journal", [])?;
    Ok(rows.into_iter().filter_map(JournalEntry::from_row).collect())
}
