//! The log's own events, which wait in the file until a process that has a node publishes them.

use super::Db;
use crate::State;
use crate::error::Fault;

/// Older ones are dropped.
const KEPT: u64 = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum News {
    Created,
    Threshold { percent: u8, size: u64, max_size: u64 },
    Setting { name: String, old: String, new: String },
    State(State),
}

impl News {
    fn to_row(&self) -> [String; 4] {
        match self {
            Self::Created => ["created", "", "", ""].map(String::from),
            Self::Threshold { percent, size, max_size } => {
                ["threshold".into(), percent.to_string(), size.to_string(), max_size.to_string()]
            }
            Self::Setting { name, old, new } => ["setting", name, old, new].map(String::from),
            Self::State(state) => ["state", &state.to_string(), "", ""].map(String::from),
        }
    }

    fn from_row([kind, a, b, c]: [String; 4]) -> Option<Self> {
        match &*kind {
            "created" => Some(Self::Created),
            "threshold" => Some(Self::Threshold {
                percent: a.parse().ok()?,
                size: b.parse().ok()?,
                max_size: c.parse().ok()?,
            }),
            "setting" => Some(Self::Setting { name: a, old: b, new: c }),
            _ => State::named(&a).map(Self::State),
        }
    }
}

impl Db {
    pub fn announce(&self, news: &News) -> Result<(), Fault> {
        self.run("INSERT INTO journal (kind, a, b, c) VALUES (?, ?, ?, ?)", news.to_row())?;
        self.run("DELETE FROM journal WHERE id <= last_insert_rowid() - ?", [KEPT]).map(drop)
    }

    pub fn has_news(&self) -> Result<bool, Fault> {
        Ok(self.number("SELECT min(id) FROM journal", [])?.is_some())
    }

    pub fn take_news(&self) -> Result<Vec<News>, Fault> {
        let rows = self.all("SELECT kind, a, b, c FROM journal ORDER BY id", [], |row| {
            Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?])
        })?;
        self.run("DELETE FROM journal", [])?;
        Ok(rows.into_iter().filter_map(News::from_row).collect())
    }
}
