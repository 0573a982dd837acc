//! Lays the screen out: a heading, panes that share the height, and a line of keys.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::columns::{self, CAUTION, Column};
use super::model::Overview;
use super::sampler::SAMPLES;
use super::text::{count, cut, cut_name, rate};
use super::view::{Detail, Pane, Panes, View};

const HEADING: Style = Style::new().add_modifier(Modifier::BOLD);
const TITLES: Style = Style::new().add_modifier(Modifier::BOLD).add_modifier(Modifier::UNDERLINED);
const CURSOR: Style = Style::new().add_modifier(Modifier::REVERSED);
/// Keys, and what a node said before it fell silent.
const FAINT: Style = Style::new().add_modifier(Modifier::DIM);

/// Writes within `area`. A row that it lacks is skipped.
struct Canvas<'a> {
    buffer: &'a mut Buffer,
    area: Rect,
}

impl Canvas<'_> {
    fn width(&self) -> usize {
        self.area.width.into()
    }

    fn put(&mut self, (x, y): (usize, usize), text: &str, style: Style) {
        if x < self.width() && y < self.area.height.into() {
            self.buffer.set_stringn(
                self.area.x + x as u16,
                self.area.y + y as u16,
                text,
                self.width() - x,
                style,
            );
        }
    }

    fn line(&mut self, y: usize, text: &str, style: Style) {
        self.put((0, y), &cut(text, self.width()), style);
    }

    fn shade(&mut self, y: usize, style: Style) {
        self.buffer.set_style(Rect { y: self.area.y + y as u16, height: 1, ..self.area }, style);
    }
}

/// Where a pane goes: its first row has the titles.
struct Slot<'a> {
    y: usize,
    height: usize,
    pane: &'a mut Pane,
    has_focus: bool,
}

/// Divides the rows between the heading and the keys among panes that have so many rows each.
fn divide<const N: usize>(panes: &mut Panes, rows: [usize; N], height: usize) -> [Slot<'_>; N] {
    let (room, focus) = (height.saturating_sub(2), panes.focus);
    let (mut heights, gap) = ([0; N], usize::from(room >= 5 * N));
    if room < 2 * N {
        // There is room only for the pane that has the focus.
        heights[focus] = room;
    } else {
        let mut left = room - gap * N;
        for _ in 0..room {
            let wanting = heights.iter_mut().zip(rows).filter(|(height, rows)| **height <= (*rows).max(1));
            for (height, _) in wanting.take(left) {
                (*height, left) = (*height + 1, left - 1);
            }
        }
    }
    let (mut end, mut all) = (1, panes.all.iter_mut());
    std::array::from_fn(|at| {
        let y = end + gap;
        end = y + heights[at];
        Slot { y, height: heights[at], pane: all.next().expect("each has its state"), has_focus: at == focus }
    })
}

impl Slot<'_> {
    /// Draws each row that is in view, or else says that there is none. The last row counts those that follow.
    fn rows(
        self,
        canvas: &mut Canvas<'_>,
        (len, none): (usize, &str),
        mut row: impl FnMut(&mut Canvas<'_>, usize, usize),
    ) {
        let Some(height) = self.height.checked_sub(1) else { return };
        canvas.shade(self.y, TITLES);
        let counts = usize::from(len > height && height > 3);
        let shown = self.pane.fit(len, height - counts);
        for (at, y) in shown.clone().zip(self.y + 1..) {
            row(canvas, at, y);
            if self.has_focus && at == self.pane.cursor {
                canvas.shade(y, CURSOR);
            }
        }
        if counts > 0 {
            canvas.line(self.y + height, &format!("{}-{} of {len}", shown.start + 1, shown.end), FAINT);
        } else if len == 0 && height > 0 {
            canvas.line(self.y + 1, none, if self.has_focus { CURSOR } else { FAINT });
        }
    }

    fn table<R>(
        self,
        canvas: &mut Canvas<'_>,
        columns: Vec<Column<R>>,
        rows: &[&R],
        is_silent: fn(&R) -> bool,
    ) {
        let columns = columns::fit(columns, canvas.width());
        let cells = |canvas: &mut Canvas<'_>, y, cell: &dyn Fn(&Column<R>) -> (String, Style)| {
            columns.iter().fold(0, |x, column| {
                let (text, style) = cell(column);
                let indent = if column.is_number { column.width.saturating_sub(text.len()) } else { 0 };
                canvas.put((x + indent, y), &text, style);
                x + column.width + 1
            });
        };
        if self.height > 0 {
            cells(canvas, self.y, &|column| (column.title.to_owned(), Style::new()));
        }
        self.rows(canvas, (rows.len(), "none"), |canvas, at, y| {
            cells(canvas, y, &|column| (column.fill)(rows[at], column.width));
            if is_silent(rows[at]) {
                canvas.shade(y, FAINT);
            }
        });
    }

    fn lines(self, canvas: &mut Canvas<'_>, title: &str, lines: &[String], none: &str) {
        if self.height > 0 {
            canvas.line(self.y, title, Style::new());
        }
        self.rows(canvas, (lines.len(), none), |canvas, at, y| canvas.line(y, &lines[at], Style::new()));
    }
}

pub fn draw(frame: &mut Frame<'_>, view: &mut View) {
    let canvas = &mut Canvas { area: frame.area(), buffer: frame.buffer_mut() };
    let (mut height, order) =
        (usize::from(canvas.area.height), if view.busiest_first { "by name" } else { "busiest first" });
    let keys = match view.detail {
        Some(_) => "Esc back  Enter new samples  Tab next pane  ↑↓ move  q quit".to_owned(),
        None => format!("Enter open subject  Tab next pane  ↑↓ move  s {order}  q quit"),
    };
    if height > 1 {
        canvas.line(height - 1, &keys, FAINT);
    }
    if let Some((_, warning)) = view.warning.as_ref().filter(|_| height > 8) {
        height -= 1;
        canvas.line(height - 1, &format!("warning: {warning}"), CAUTION);
    }
    match &mut view.detail {
        Some(detail) => draw_detail(canvas, height, &view.overview, detail),
        None => draw_overview(canvas, height, &view.overview, (&view.pattern, &mut view.panes)),
    }
}

fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

fn draw_overview(
    canvas: &mut Canvas<'_>,
    height: usize,
    overview: &Overview,
    (pattern, panes): (&str, &mut Panes),
) {
    let Overview { subjects, consumers, nodes } = overview;
    let aside =
        |number: usize, what: &str| if number > 0 { format!(" ({number} {what})") } else { String::new() };
    let heading = format!(
        "fanfare top {pattern}  {}{}  {}{}  {} events/s",
        counted(nodes.len(), "node"),
        aside(nodes.iter().filter(|row| row.is_silent).count(), "silent"),
        counted(subjects.len(), "subject"),
        aside(subjects.iter().filter(|row| !row.flow.holders.is_empty()).count(), "held back"),
        rate(Some(subjects.iter().filter_map(|row| row.flow.events).sum())),
    );
    canvas.line(0, &heading, HEADING);
    if nodes.is_empty() && height > 3 {
        return canvas.line(
            2,
            "No other node is in sight. Check --interface, --domain and --key-file.",
            Style::new(),
        );
    }
    let [first, second, third] = divide(panes, [subjects.len(), consumers.len(), nodes.len()], height);
    first.table(canvas, columns::of_subjects(), &Vec::from_iter(subjects), |row| {
        row.suppliers.iter().all(|supplier| supplier.is_silent)
    });
    second.table(canvas, columns::of_consumers(false), &Vec::from_iter(consumers), |row| row.is_silent);
    third.table(canvas, columns::of_nodes(), &Vec::from_iter(nodes), |row| row.is_silent);
}

fn draw_detail(canvas: &mut Canvas<'_>, height: usize, overview: &Overview, detail: &mut Detail) {
    let Detail { subject, schema, samples, panes } = detail;
    let suppliers: Vec<_> = overview.subject(subject).iter().flat_map(|row| &row.suppliers).collect();
    let (consumers, lines) = (overview.consumers_of(subject), schema.as_deref().unwrap_or_default());
    let (supplying, consuming) = (counted(suppliers.len(), "supplier"), counted(consumers.len(), "consumer"));
    let name =
        cut_name(subject, canvas.width().saturating_sub(supplying.len() + consuming.len() + 4).max(16));
    canvas.line(0, &format!("{name}  {supplying}  {consuming}"), HEADING);
    // Samples have their room from the start, so that nothing moves as they come.
    let [first, second, third, fourth] =
        divide(panes, [suppliers.len(), consumers.len(), lines.len(), SAMPLES], height);
    first.table(canvas, columns::of_suppliers(), &suppliers, |row| row.is_silent);
    second.table(canvas, columns::of_consumers(true), &consumers, |row| row.is_silent);
    third.lines(
        canvas,
        "SCHEMA",
        lines,
        if schema.is_some() { "none: its events are structured" } else { "asking" },
    );
    fourth.lines(canvas, "SAMPLES", samples, "waiting for events");
}
