//! The state of the user interface, and what each key does to it.
//!
//! The overview has three panes: subjects, consumers and nodes. Enter opens the detail of one subject, which
//! has four.

use std::ops::Range;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::rows::{Overview, RowOrder, SubjectRow};

/// How long a warning stays on the screen.
const WARNING_TIMEOUT: Duration = Duration::from_secs(10);
/// The place of the table of subjects among the panes of the overview.
const SUBJECTS_PANE: usize = 0;

/// What a key asks of the drawing loop.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    /// Fetch the schema and some events of this subject.
    StartSampling(String),
    StopSampling,
}

/// The cursor and the scroll position of one table or list. A key may move the cursor past the last row, and
/// the next drawing brings it back.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pane {
    cursor: usize,
    first_visible_row: usize,
    /// How many rows there was room for at the last drawing. The page keys move the cursor by this many.
    page_rows: usize,
}

impl Pane {
    pub fn cursor(&self) -> usize {
        self.cursor
    }

    /// Scrolls as little as it takes to show the cursor, and returns which of `row_count` rows are visible.
    pub fn scroll_to_cursor(&mut self, row_count: usize, page_rows: usize) -> Range<usize> {
        self.cursor = self.cursor.min(row_count.saturating_sub(1));
        self.page_rows = page_rows;
        let with_cursor_at_bottom = (self.cursor + 1).saturating_sub(page_rows.max(1));
        let start_of_last_page = row_count.saturating_sub(page_rows);
        let first = self.first_visible_row.clamp(with_cursor_at_bottom, self.cursor).min(start_of_last_page);
        self.first_visible_row = first;
        first..row_count.min(first + page_rows)
    }

    fn press(&mut self, key: KeyCode) {
        self.cursor = match key {
            KeyCode::Up | KeyCode::Char('k') => self.cursor.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.cursor.saturating_add(1),
            KeyCode::PageUp => self.cursor.saturating_sub(self.page_rows),
            KeyCode::PageDown => self.cursor.saturating_add(self.page_rows),
            KeyCode::Home => 0,
            KeyCode::End => usize::MAX,
            _ => self.cursor,
        };
    }
}

/// The `N` panes that share the screen, from top to bottom.
#[derive(Debug)]
pub struct Panes<const N: usize> {
    all: [Pane; N],
    /// The index of the pane whose cursor the keys move.
    focus: usize,
}

impl<const N: usize> Panes<N> {
    fn new() -> Self {
        Self { all: [Pane::default(); N], focus: 0 }
    }

    pub fn focus(&self) -> usize {
        self.focus
    }

    pub fn each_mut(&mut self) -> [&mut Pane; N] {
        self.all.each_mut()
    }

    fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Tab => self.focus = (self.focus + 1) % N,
            KeyCode::BackTab => self.focus = (self.focus + N - 1) % N,
            _ => self.all[self.focus].press(key),
        }
    }
}

/// A subject that the user has opened.
#[derive(Debug)]
pub struct Detail {
    pub subject: String,
    /// The lines of the schema. This is `None` until they are known, and empty if the events are structured.
    pub schema: Option<Vec<String>>,
    pub samples: Vec<String>,
    /// Suppliers, consumers, schema and samples.
    pub panes: Panes<4>,
}

/// The latest warning of the command's node.
#[derive(Debug)]
pub struct Warning {
    pub text: String,
    arrived: Instant,
}

/// Everything that is on the screen. `draw` reads the fields, and changes only the scroll positions.
#[derive(Debug)]
pub struct View {
    /// The pattern of the subjects that are shown.
    pub pattern: String,
    pub overview: Overview,
    /// Subjects, consumers and nodes.
    pub panes: Panes<3>,
    /// While a subject is open, its detail takes the place of the overview.
    pub detail: Option<Detail>,
    pub order: RowOrder,
    pub warning: Option<Warning>,
}

impl View {
    pub fn new(pattern: &str) -> Self {
        Self {
            pattern: pattern.to_owned(),
            overview: Overview::default(),
            panes: Panes::new(),
            detail: None,
            order: RowOrder::ByName,
            warning: None,
        }
    }

    /// The subject under the cursor.
    fn selected_subject(&self) -> Option<&SubjectRow> {
        let subjects = &self.overview.subjects;
        subjects.get(self.panes.all[SUBJECTS_PANE].cursor).or(subjects.last())
    }

    /// Takes the rows of a new survey. The cursor stays on its subject, wherever that subject moves.
    pub fn update(&mut self, mut overview: Overview) {
        overview.sort(self.order);
        if let Some(selected) = self.selected_subject()
            && let Some(index) = overview.subjects.iter().position(|row| row.subject == selected.subject)
        {
            self.panes.all[SUBJECTS_PANE].cursor = index;
        }
        self.overview = overview;
        if self.warning.as_ref().is_some_and(|warning| warning.arrived.elapsed() > WARNING_TIMEOUT) {
            self.warning = None;
        }
    }

    pub fn warn(&mut self, text: String) {
        self.warning = Some(Warning { text, arrived: Instant::now() });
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

    /// Handles a key, and returns what the drawing loop must do beyond drawing.
    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        // In raw mode, Ctrl-C arrives as a key and not as a signal.
        let is_ctrl_c = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
        if is_ctrl_c || key.code == KeyCode::Char('q') {
            return Some(Action::Quit);
        }
        match (key.code, &mut self.detail) {
            (KeyCode::Char('s'), _) => self.toggle_order(),
            (KeyCode::Enter, Some(detail)) => {
                detail.samples.clear();
                return Some(Action::StartSampling(detail.subject.clone()));
            }
            (KeyCode::Enter, None) if self.panes.focus == SUBJECTS_PANE => {
                return self.open_selected_subject();
            }
            (KeyCode::Esc | KeyCode::Backspace, Some(_)) => {
                self.detail = None;
                return Some(Action::StopSampling);
            }
            (key, Some(detail)) => detail.panes.press(key),
            (key, None) => self.panes.press(key),
        }
        None
    }

    /// Sorts the rows the other way, and moves every pane of the overview to its top.
    fn toggle_order(&mut self) {
        self.order = match self.order {
            RowOrder::ByName => RowOrder::BusiestFirst,
            RowOrder::BusiestFirst => RowOrder::ByName,
        };
        self.overview.sort(self.order);
        self.panes.all.fill(Pane::default());
    }

    fn open_selected_subject(&mut self) -> Option<Action> {
        let subject = self.selected_subject()?.subject.clone();
        self.detail =
            Some(Detail { subject: subject.clone(), schema: None, samples: Vec::new(), panes: Panes::new() });
        Some(Action::StartSampling(subject))
    }
}
