//! Lays the screen out: a heading, panes that share the height, and a line of keys.
//!
//! A *line* is a line of the screen, numbered by `y`. A *row* is an entry of a table, which may be scrolled
//! out of view.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::columns::{self, CAUTION, Cell, Column, ConsumerLayout};
use super::rows::{Overview, RowOrder};
use super::sampler::MAX_SAMPLES;
use super::text::{count, cut, cut_name, rate};
use super::view::{Detail, Pane, Panes, View};

const HEADING: Style = Style::new().add_modifier(Modifier::BOLD);
const TITLES: Style = Style::new().add_modifier(Modifier::BOLD).add_modifier(Modifier::UNDERLINED);
const CURSOR: Style = Style::new().add_modifier(Modifier::REVERSED);
/// The style for hints, and for what a node said before it fell silent.
const FAINT: Style = Style::new().add_modifier(Modifier::DIM);

/// A pane needs one line for its titles, and one for a row.
const MIN_PANE_HEIGHT: usize = 2;
/// Panes have an empty line between them if there are this many lines for each.
const MIN_PANE_HEIGHT_FOR_GAPS: usize = 5;
/// A pane with less room for rows does not give up a line to say which rows are visible.
const MIN_ROWS_FOR_POSITION: usize = 4;
/// A lower terminal does not give up a line for a warning.
const MIN_HEIGHT_FOR_WARNING: usize = 9;
/// The heading keeps this much of an opened subject's name, even if that pushes the rest out of view.
const MIN_SUBJECT_WIDTH: usize = 16;

/// Writes text into a frame. Whatever falls outside `area` is left out, so callers need not check the
/// terminal's size.
struct Canvas<'a> {
    buffer: &'a mut Buffer,
    area: Rect,
}

impl Canvas<'_> {
    fn width(&self) -> usize {
        self.area.width.into()
    }

    fn height(&self) -> usize {
        self.area.height.into()
    }

    /// Writes `text`, which must be escaped already, from column `x` of line `y`.
    fn write_at(&mut self, x: usize, y: usize, text: &str, style: Style) {
        if x < self.width() && y < self.height() {
            self.buffer.set_stringn(
                self.area.x + x as u16,
                self.area.y + y as u16,
                text,
                self.width() - x,
                style,
            );
        }
    }

    /// Escapes `text`, cuts it to the width of the screen, and writes it as line `y`.
    fn write_line(&mut self, y: usize, text: &str, style: Style) {
        self.write_at(0, y, &cut(text, self.width()), style);
    }

    /// Writes one cell for each of `columns` on line `y`.
    fn write_cells<Row>(
        &mut self,
        y: usize,
        columns: &[Column<Row>],
        cell_of: impl Fn(&Column<Row>) -> Cell,
    ) {
        let mut x = 0;
        for column in columns {
            let cell = cell_of(column);
            self.write_at(x + column.indent(&cell), y, &cell.text, cell.style);
            x += column.width() + 1;
        }
    }

    /// Adds `style` to the whole of line `y`.
    fn style_line(&mut self, y: usize, style: Style) {
        self.buffer.set_style(Rect { y: self.area.y + y as u16, height: 1, ..self.area }, style);
    }
}

/// The lines of the screen that one pane gets. The first of them has the titles.
struct PaneArea<'a> {
    y: usize,
    /// With a height of 0, the pane is hidden.
    height: usize,
    pane: &'a mut Pane,
    has_focus: bool,
}

/// Divides the lines between the heading and the last of `height` lines among panes with `row_counts` rows.
fn lay_out<const N: usize>(panes: &mut Panes<N>, row_counts: [usize; N], height: usize) -> [PaneArea<'_>; N] {
    let room = height.saturating_sub(2);
    let focus = panes.focus();
    let gap = if room >= MIN_PANE_HEIGHT_FOR_GAPS * N { 1 } else { 0 };
    let mut heights = [0; N];
    if room >= MIN_PANE_HEIGHT * N {
        heights = share_lines(room - gap * N, row_counts);
    } else {
        // There is room only for the pane that has the focus.
        heights[focus] = room;
    }

    let mut index = 0;
    let mut next_free_line = 1;
    panes.each_mut().map(|pane| {
        let area =
            PaneArea { y: next_free_line + gap, height: heights[index], pane, has_focus: index == focus };
        next_free_line = area.y + area.height;
        index += 1;
        area
    })
}

/// Deals out `lines` one at a time to each pane that wants more, so that a long table cannot crowd out a
/// short one.
fn share_lines<const N: usize>(mut lines: usize, row_counts: [usize; N]) -> [usize; N] {
    // A pane wants a line for its titles, and an empty pane wants another to say that it is empty.
    let wanted = row_counts.map(|rows| 1 + rows.max(1));
    let mut heights = [0; N];
    while lines > 0 && heights != wanted {
        for (height, wanted) in heights.iter_mut().zip(wanted) {
            if lines > 0 && *height < wanted {
                *height += 1;
                lines -= 1;
            }
        }
    }
    heights
}

impl PaneArea<'_> {
    /// Draws the pane as a table. A row for which `is_silent` holds is faint.
    fn draw_table<Row>(
        self,
        canvas: &mut Canvas<'_>,
        columns: Vec<Column<Row>>,
        rows: &[&Row],
        is_silent: fn(&Row) -> bool,
    ) {
        if self.height == 0 {
            return;
        }
        let columns = columns::fit(columns, canvas.width());
        canvas.write_cells(self.y, &columns, Column::title_cell);
        self.draw_rows(canvas, rows, "none", |canvas, row, y| {
            canvas.write_cells(y, &columns, |column| column.cell(row));
            if is_silent(row) {
                canvas.style_line(y, FAINT);
            }
        });
    }

    /// Draws the pane as plain text under a title, with `placeholder` in the place of an empty text.
    fn draw_text(self, canvas: &mut Canvas<'_>, title: &str, rows: &[String], placeholder: &str) {
        if self.height == 0 {
            return;
        }
        canvas.write_line(self.y, title, Style::new());
        self.draw_rows(canvas, rows, placeholder, |canvas, row, y| canvas.write_line(y, row, Style::new()));
    }

    /// Styles the line of titles, and calls `draw_row` with each visible row and its line. If the rows do not
    /// all fit, the last line says which are visible.
    fn draw_rows<Row>(
        self,
        canvas: &mut Canvas<'_>,
        rows: &[Row],
        placeholder: &str,
        draw_row: impl Fn(&mut Canvas<'_>, &Row, usize),
    ) {
        canvas.style_line(self.y, TITLES);
        let room = self.height - 1;
        let shows_position = rows.len() > room && room >= MIN_ROWS_FOR_POSITION;
        let page_rows = if shows_position { room - 1 } else { room };
        let visible = self.pane.scroll_to_cursor(rows.len(), page_rows);

        for (index, y) in visible.clone().zip(self.y + 1..) {
            draw_row(canvas, &rows[index], y);
            if self.has_focus && index == self.pane.cursor() {
                canvas.style_line(y, CURSOR);
            }
        }
        if shows_position {
            let position = format!("{}-{} of {}", visible.start + 1, visible.end, rows.len());
            canvas.write_line(self.y + room, &position, FAINT);
        } else if rows.is_empty() && room > 0 {
            canvas.write_line(self.y + 1, placeholder, if self.has_focus { CURSOR } else { FAINT });
        }
    }
}

/// Draws the whole screen. The view is mutable because drawing scrolls each pane to its cursor.
pub fn draw(frame: &mut Frame<'_>, view: &mut View) {
    let canvas = &mut Canvas { area: frame.area(), buffer: frame.buffer_mut() };
    let mut height = canvas.height();
    if height > 1 {
        canvas.write_line(height - 1, &key_hints(view), FAINT);
    }
    if let Some(warning) = &view.warning
        && height >= MIN_HEIGHT_FOR_WARNING
    {
        // The panes end one line higher, to leave room for the warning above the keys.
        height -= 1;
        canvas.write_line(height - 1, &format!("warning: {}", warning.text), CAUTION);
    }
    match &mut view.detail {
        Some(detail) => draw_detail(canvas, height, &view.overview, detail),
        None => draw_overview(canvas, height, &view.overview, &view.pattern, &mut view.panes),
    }
}

fn key_hints(view: &View) -> String {
    if view.detail.is_some() {
        return "Esc back  Enter new samples  Tab next pane  ↑↓ move  q quit".to_owned();
    }
    let other_order = match view.order {
        RowOrder::ByName => "busiest first",
        RowOrder::BusiestFirst => "by name",
    };
    format!("Enter open subject  Tab next pane  ↑↓ move  s {other_order}  q quit")
}

/// A number with its noun, such as "1 node" or "2 nodes".
fn counted(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", count(number as u64))
}

fn overview_heading(overview: &Overview, pattern: &str) -> String {
    let Overview { subjects, nodes, .. } = overview;
    let unless_zero =
        |number: usize, what: &str| if number > 0 { format!(" ({number} {what})") } else { String::new() };
    format!(
        "fanfare top {pattern}  {}{}  {}{}  {} events/s",
        counted(nodes.len(), "node"),
        unless_zero(nodes.iter().filter(|row| row.is_silent).count(), "silent"),
        counted(subjects.len(), "subject"),
        unless_zero(subjects.iter().filter(|row| !row.traffic.holders.is_empty()).count(), "held back"),
        rate(Some(subjects.iter().filter_map(|row| row.traffic.events).sum())),
    )
}

fn draw_overview(
    canvas: &mut Canvas<'_>,
    height: usize,
    overview: &Overview,
    pattern: &str,
    panes: &mut Panes<3>,
) {
    canvas.write_line(0, &overview_heading(overview, pattern), HEADING);
    if overview.nodes.is_empty() && height > 3 {
        canvas.write_line(
            2,
            "No other node is in sight. Check --interface, --domain and --key-file.",
            Style::new(),
        );
        return;
    }

    let subjects = Vec::from_iter(&overview.subjects);
    let consumers = Vec::from_iter(&overview.consumers);
    let nodes = Vec::from_iter(&overview.nodes);
    let [subjects_area, consumers_area, nodes_area] =
        lay_out(panes, [subjects.len(), consumers.len(), nodes.len()], height);
    subjects_area.draw_table(canvas, columns::of_subjects(), &subjects, |row| {
        row.suppliers.iter().all(|supplier| supplier.is_silent)
    });
    let consumer_columns = columns::of_consumers(&ConsumerLayout::OVERVIEW);
    consumers_area.draw_table(canvas, consumer_columns, &consumers, |row| row.is_silent);
    nodes_area.draw_table(canvas, columns::of_nodes(), &nodes, |row| row.is_silent);
}

fn draw_detail(canvas: &mut Canvas<'_>, height: usize, overview: &Overview, detail: &mut Detail) {
    let Detail { subject, schema, samples, panes } = detail;
    let suppliers: Vec<_> = overview.subject(subject).iter().flat_map(|row| &row.suppliers).collect();
    let consumers = overview.consumers_of(subject);
    let schema_lines = schema.as_deref().unwrap_or_default();

    let counts =
        format!("  {}  {}", counted(suppliers.len(), "supplier"), counted(consumers.len(), "consumer"));
    let name_width = canvas.width().saturating_sub(counts.len()).max(MIN_SUBJECT_WIDTH);
    canvas.write_line(0, &format!("{}{counts}", cut_name(subject, name_width)), HEADING);

    // The samples have their room from the start, so that nothing moves as they come.
    let row_counts = [suppliers.len(), consumers.len(), schema_lines.len(), MAX_SAMPLES];
    let [suppliers_area, consumers_area, schema_area, samples_area] = lay_out(panes, row_counts, height);
    suppliers_area.draw_table(canvas, columns::of_suppliers(), &suppliers, |row| row.is_silent);
    let consumer_columns = columns::of_consumers(&ConsumerLayout::DETAIL);
    consumers_area.draw_table(canvas, consumer_columns, &consumers, |row| row.is_silent);
    let schema_placeholder = if schema.is_some() { "none: its events are structured" } else { "asking" };
    schema_area.draw_text(canvas, "SCHEMA", schema_lines, schema_placeholder);
    samples_area.draw_text(canvas, "SAMPLES", samples, "waiting for events");
}
