//! Text that came from the network.

/// Makes text from the network safe to show.
pub(crate) fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().take(1024).map(shown).collect()
}
