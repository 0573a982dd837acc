//! Rows as aligned columns, for people to read.

use std::io::{self, Write};

use fanfare::{Fields, Value};

use crate::envelope::print_fields;
use crate::exit::Failure;

/// Text from the network, with whatever a terminal would obey spelled out.
pub fn shown(text: &str) -> String {
    fanfare::__support::escape(text.chars())
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => shown(text),
        Value::List(items) if items.is_empty() => "-".to_owned(),
        Value::List(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => shown(&serde_json::to_string(other).unwrap_or_default()),
    }
}

/// The first row's names head the columns.
pub fn print_table(out: &mut impl Write, title: &str, rows: &[Fields]) -> io::Result<()> {
    let head =
        rows.iter().take(1).map(|row| row.iter().map(|(name, _)| name.to_uppercase()).collect::<Vec<_>>());
    let lines: Vec<_> =
        head.chain(rows.iter().map(|row| row.iter().map(|(_, value)| cell(value)).collect())).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Fields::len)).map(width).collect();
    writeln!(out, "{title}: {}", rows.len())?;
    for line in &lines {
        let padded = line
            .iter()
            .zip(&widths)
            .map(|(text, width)| format!("  {text}{}", " ".repeat(width - text.chars().count())));
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// Prints a table on standard output, or with `json` one object a line.
pub fn print_rows(title: &str, rows: &[Fields], json: bool) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    if json {
        rows.iter().try_for_each(|row| print_fields(&mut out, row))
    } else {
        print_table(&mut out, title, rows)
    }
    .map_err(Failure::output)
}
