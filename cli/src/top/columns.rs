//! The columns of each table, and which of them give way in a narrow terminal.

use ratatui::style::{Color, Style};

use super::model::{ConsumerRow, Flow, HISTORY, NodeRow, SubjectRow, SupplierRow};
use super::text::{count, cut, cut_name, rate, sparkline};

/// Who holds a supplier back, and what has been lost.
pub const ALARM: Style = Style::new().fg(Color::Red);
/// What is worth a look.
pub const CAUTION: Style = Style::new().fg(Color::Yellow);
const TREND: Style = Style::new().fg(Color::Cyan);
const PLAIN: Style = Style::new();

/// Makes a row's cell in a given width.
type Fill<R> = Box<dyn Fn(&R, usize) -> (String, Style)>;

pub struct Column<R> {
    pub title: &'static str,
    /// It is shown only in a terminal at least this wide.
    from: usize,
    pub width: usize,
    /// It takes a share of what is left over, up to this width.
    widest: usize,
    pub is_number: bool,
    pub fill: Fill<R>,
}

impl<R: 'static> Column<R> {
    fn text(
        title: &'static str,
        from: usize,
        (width, widest): (usize, usize),
        fill: impl Fn(&R, usize) -> (String, Style) + 'static,
    ) -> Self {
        Self { title, from, width, widest, is_number: false, fill: Box::new(fill) }
    }

    /// It has `style` unless it is zero or not known.
    fn number(
        title: &'static str,
        from: usize,
        style: Style,
        value: impl Fn(&R) -> String + 'static,
    ) -> Self {
        let fill = move |row: &R, _| match value(row) {
            value if value == "0" || value == "-" => (value, PLAIN),
            value => (value, style),
        };
        let width = title.len().max(5);
        Self { is_number: true, ..Self::text(title, from, (width, width), fill) }
    }

    fn trend(from: usize, history: impl Fn(&R) -> &super::model::History + 'static) -> Self {
        Self::text("", from, (8, HISTORY), move |row, width| (sparkline(history(row), width), TREND))
    }
}

/// Those of `columns` that a terminal of this `width` shows, at their widths. One cell lies between two.
pub fn fit<R>(mut columns: Vec<Column<R>>, width: usize) -> Vec<Column<R>> {
    columns.retain(|column| column.from <= width);
    let mut left = (width + 1).saturating_sub(columns.iter().map(|column| column.width + 1).sum());
    while left > 0 && columns.iter().any(|column| column.width < column.widest) {
        for column in columns.iter_mut().filter(|column| column.width < column.widest).take(left) {
            (column.width, left) = (column.width + 1, left - 1);
        }
    }
    columns
}

fn flow<R: 'static>(flow: fn(&R) -> &Flow) -> [Column<R>; 7] {
    [
        Column::number("EVENTS/S", 0, PLAIN, move |row| rate(flow(row).events)),
        Column::trend(56, move |row| &flow(row).history),
        Column::number("BYTES/S", 100, PLAIN, move |row| rate(flow(row).bytes)),
        Column::number("WITHHELD/S", 110, PLAIN, move |row| rate(flow(row).withheld)),
        Column::number("REPAIRS/S", 66, CAUTION, move |row| rate(flow(row).repairs)),
        Column::number("LEFT BEHIND", 130, ALARM, move |row| count(flow(row).left_behind)),
        Column::text("HELD BACK BY", 44, (19, 60), move |row, width| match flow(row).holders.as_slice() {
            [] => (String::new(), PLAIN),
            all if all.join(", ").len() <= width || all.len() == 1 => {
                (cut_name(&all.join(", "), width), ALARM)
            }
            [first, more @ ..] => (format!("{} +{}", cut_name(first, width - 4), more.len()), ALARM),
        }),
    ]
}

pub fn of_subjects() -> Vec<Column<SubjectRow>> {
    let own = [
        Column::text("SUBJECT", 0, (15, 48), |row: &SubjectRow, width| {
            (cut_name(&row.subject, width), PLAIN)
        }),
        Column::number("SUPP", 90, PLAIN, |row: &SubjectRow| count(row.suppliers.len() as u64)),
        Column::number("CONS", 74, PLAIN, |row: &SubjectRow| count(row.consumers)),
    ];
    own.into_iter().chain(flow(|row: &SubjectRow| &row.flow)).collect()
}

pub fn of_suppliers() -> Vec<Column<SupplierRow>> {
    let own = [
        Column::text("SUPPLIER", 0, (15, 32), |row: &SupplierRow, width| (cut_name(&row.name, width), PLAIN)),
        Column::text("ID", 150, (16, 16), |row: &SupplierRow, _| (row.id.clone(), PLAIN)),
    ];
    own.into_iter().chain(flow(|row: &SupplierRow| &row.flow)).collect()
}

/// Under one subject their filters take the place of their patterns.
pub fn of_consumers(under_subject: bool) -> Vec<Column<ConsumerRow>> {
    let name =
        |row: &ConsumerRow, width| (cut_name(&row.name, width), if row.is_holding { ALARM } else { PLAIN });
    let patterns = |row: &ConsumerRow, width| {
        let patterns: Vec<_> = row.patterns.iter().take(width).map(fanfare::Pattern::as_str).collect();
        (cut(&patterns.join(" "), width), PLAIN)
    };
    let queue = |row: &ConsumerRow, _| {
        let is_crowded = row.stats.queued > 0 && row.stats.queued >= row.capacity / 2;
        (
            format!("{}/{}", count(row.stats.queued), count(row.capacity)),
            if is_crowded { CAUTION } else { PLAIN },
        )
    };
    let (patterns_from, filter_from) = if under_subject { (140, 0) } else { (78, 140) };
    let (lag_from, discarded_from) = if under_subject { (70, 96) } else { (44, 66) };
    vec![
        Column::text("CONSUMER", 0, (18, 32), name),
        Column::text("ID", 180, (20, 20), |row: &ConsumerRow, _| (cut(&row.id, 20), PLAIN)),
        Column::text("PATTERNS", patterns_from, (12, 40), patterns),
        Column::number("EVENTS/S", if under_subject { 50 } else { 0 }, PLAIN, |row: &ConsumerRow| {
            rate(row.events)
        }),
        Column::trend(if under_subject { 110 } else { 90 }, |row: &ConsumerRow| &row.history),
        Column {
            is_number: true,
            ..Column::text("QUEUE", if under_subject { 64 } else { 56 }, (11, 11), queue)
        },
        Column::number("LAG", lag_from, PLAIN, |row: &ConsumerRow| count(row.lag)),
        Column::number("DISCARDED", discarded_from, CAUTION, |row: &ConsumerRow| count(row.stats.discarded)),
        Column::number("EXPIRED", 120, CAUTION, |row: &ConsumerRow| count(row.stats.expired)),
        Column::number("INVALID", 120, ALARM, |row: &ConsumerRow| count(row.stats.invalid)),
        Column::number("LOST", if under_subject { 76 } else { 34 }, ALARM, |row: &ConsumerRow| {
            count(row.stats.lost)
        }),
        Column::text(
            "FILTER",
            filter_from,
            (if under_subject { 24 } else { 16 }, 200),
            |row: &ConsumerRow, width| (cut(&row.wants, width), PLAIN),
        ),
    ]
}

pub fn of_nodes() -> Vec<Column<NodeRow>> {
    let name =
        |row: &NodeRow, width| (cut_name(&row.name, width), if row.is_holding { ALARM } else { PLAIN });
    let rejected = |NodeRow { stats, .. }: &NodeRow| {
        let kinds = [stats.malformed, stats.blocked, stats.unauthentic, stats.replayed, stats.refused];
        count(kinds.into_iter().fold(0, u64::saturating_add))
    };
    let state = |row: &NodeRow, _| (if row.is_silent { "no answer" } else { "" }.to_owned(), ALARM);
    vec![
        Column::text("NODE", 0, (16, 32), name),
        Column::text("ID", 140, (16, 16), |row: &NodeRow, _| (row.id.clone(), PLAIN)),
        Column::text("ADDRESS", 48, (21, 21), |row: &NodeRow, width| (cut_name(&row.address, width), PLAIN)),
        Column::number("DATAGRAMS/S", 60, PLAIN, |row: &NodeRow| rate(row.datagrams)),
        Column::trend(90, |row: &NodeRow| &row.history),
        Column::number("REPAIRED/S", 71, CAUTION, |row: &NodeRow| rate(row.repaired)),
        Column::number("OVERRUNS", 100, CAUTION, |row: &NodeRow| count(row.stats.overruns)),
        Column::number("REJECTED", 80, CAUTION, rejected),
        Column::number("SEND ERRORS", 112, ALARM, |row: &NodeRow| count(row.stats.send_errors)),
        Column::text("", 0, (9, 9), state),
    ]
}
