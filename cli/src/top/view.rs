//! Where the user is, and what each key does.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::model::{ConsumerRow, Overview, SubjectRow};

/// How long a warning stays on the screen.
const WARN_FOR: Duration = Duration::from_secs(10);

/// What a key asks of the loop.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    /// Look at this subject, or with `None` stop looking.
    Sample(Option<String>),
}

/// One part of the screen. Drawing keeps these within what the part has.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pane {
    pub cursor: usize,
    /// The first row that is shown, and how many there is room for.
    pub top: usize,
    pub height: usize,
}

impl Pane {
    /// Scrolls to the cursor, and returns which of `len` rows to show.
    pub fn fit(&mut self, len: usize, height: usize) -> std::ops::Range<usize> {
        (self.cursor, self.height) = (self.cursor.min(len.saturating_sub(1)), height);
        let lowest = (self.cursor + 1).saturating_sub(height.max(1));
        self.top = self.top.clamp(lowest, self.cursor).min(len.saturating_sub(height));
        self.top..len.min(self.top + height)
    }
}

/// The panes of one screen, and which of them the keys move in.
#[derive(Debug, Default)]
pub struct Panes {
    pub all: Vec<Pane>,
    pub focus: usize,
}

impl Panes {
    fn new(count: usize) -> Self {
        Self { all: vec![Pane::default(); count], focus: 0 }
    }

    fn press(&mut self, key: KeyCode) {
        let count = self.all.len();
        let Pane { cursor, height, .. } = &mut self.all[self.focus];
        match key {
            KeyCode::Tab => self.focus = (self.focus + 1) % count,
            KeyCode::BackTab => self.focus = (self.focus + count - 1) % count,
            KeyCode::Up | KeyCode::Char('k') => *cursor = cursor.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => *cursor = cursor.saturating_add(1),
            KeyCode::PageUp => *cursor = cursor.saturating_sub(*height),
            KeyCode::PageDown => *cursor = cursor.saturating_add(*height),
            KeyCode::Home => *cursor = 0,
            KeyCode::End => *cursor = usize::MAX,
            _ => {}
        }
    }
}

/// A subject that the user has opened. Its panes are its suppliers, consumers, schema and samples.
#[derive(Debug)]
pub struct Detail {
    pub subject: String,
    /// `None` until it is known, and empty if the events are structured.
    pub schema: Option<Vec<String>>,
    pub samples: Vec<String>,
    pub panes: Panes,
}

#[derive(Debug)]
pub struct View {
    pub pattern: String,
    pub overview: Overview,
    /// Subjects, consumers and nodes.
    pub panes: Panes,
    pub detail: Option<Detail>,
    /// Otherwise rows are in the order of their names.
    pub busiest_first: bool,
    pub warning: Option<(Instant, String)>,
}

impl Overview {
    pub fn subject(&self, subject: &str) -> Option<&SubjectRow> {
        self.subjects.iter().find(|row| row.subject == subject)
    }

    pub fn consumers_of(&self, subject: &str) -> Vec<&ConsumerRow> {
        self.consumers
            .iter()
            .filter(|row| row.patterns.iter().any(|pattern| pattern.matches(subject)))
            .collect()
    }

    fn sort(&mut self, busiest_first: bool) {
        let Self { subjects, consumers, nodes } = self;
        subjects.sort_by(|one, other| one.subject.cmp(&other.subject));
        consumers.sort_by(|one, other| (&one.name, &one.id).cmp(&(&other.name, &other.id)));
        nodes.sort_by(|one, other| (&one.name, &one.id).cmp(&(&other.name, &other.id)));
        if busiest_first {
            let whole = |rate: Option<f64>| rate.unwrap_or_default() as u64;
            subjects.sort_by_key(|row| Reverse((!row.flow.holders.is_empty(), whole(row.flow.events))));
            consumers.sort_by_key(|row| Reverse((row.is_holding, row.lag, whole(row.events))));
            nodes.sort_by_key(|row| Reverse((row.is_silent, row.is_holding, whole(row.datagrams))));
        }
    }
}

impl View {
    pub fn new(pattern: &str) -> Self {
        let (pattern, overview) = (pattern.to_owned(), Overview::default());
        Self { pattern, overview, panes: Panes::new(3), detail: None, busiest_first: false, warning: None }
    }

    fn selected(&self) -> Option<&SubjectRow> {
        self.overview.subjects.get(self.panes.all[0].cursor).or(self.overview.subjects.last())
    }

    /// The cursor stays on its subject, wherever that moves.
    pub fn update(&mut self, overview: Overview) {
        let selected = self.selected().map(|row| row.subject.clone());
        self.overview = overview;
        self.overview.sort(self.busiest_first);
        if let Some(at) =
            self.overview.subjects.iter().position(|row| Some(&row.subject) == selected.as_ref())
        {
            self.panes.all[0].cursor = at;
        }
        self.warning.take_if(|(since, _)| since.elapsed() > WARN_FOR);
    }

    pub fn warn(&mut self, warning: String) {
        self.warning = Some((Instant::now(), warning));
    }

    pub fn set_schema(&mut self, lines: Vec<String>) {
        if let Some(detail) = &mut self.detail {
            detail.schema = Some(lines);
        }
    }

    pub fn add_sample(&mut self, line: String) {
        if let Some(detail) = &mut self.detail {
            detail.samples.push(line);
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        match (key.code, &mut self.detail) {
            (KeyCode::Char('c'), _) if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return Some(Action::Quit);
            }
            (KeyCode::Char('q'), _) => return Some(Action::Quit),
            (KeyCode::Char('s'), _) => {
                self.busiest_first = !self.busiest_first;
                self.overview.sort(self.busiest_first);
                self.panes.all.fill(Pane::default());
            }
            (KeyCode::Enter, Some(detail)) => {
                detail.samples.clear();
                return Some(Action::Sample(Some(detail.subject.clone())));
            }
            (KeyCode::Enter, None) if self.panes.focus == 0 => {
                let subject = self.selected()?.subject.clone();
                let panes = Panes::new(4);
                self.detail =
                    Some(Detail { subject: subject.clone(), schema: None, samples: Vec::new(), panes });
                return Some(Action::Sample(Some(subject)));
            }
            (KeyCode::Esc | KeyCode::Backspace, Some(_)) => {
                self.detail = None;
                return Some(Action::Sample(None));
            }
            (key, Some(detail)) => detail.panes.press(key),
            (key, None) => self.panes.press(key),
        }
        None
    }
}
