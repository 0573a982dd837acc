//! Makes text that somebody else chose safe to show.
//!
//! Subjects, names and reasons come from other processes, and end up in terminals, logs and the labels of
//! metrics. A terminal obeys control characters, and a change of writing direction can make a line seem to
//! say something else. Every crate of Fanfare uses the one rule here.

use std::path::Path;

/// The most characters of a message from elsewhere that [`printable`] keeps.
const MAX_MESSAGE_CHARS: usize = 1024;

/// Whether whatever shows `character` may obey it or hide it: a control, a change of writing direction, a
/// character of no width, or a tag.
#[inline]
pub fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}'
                | '\u{61c}'
                | '\u{180e}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{fff9}'..='\u{fffb}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// Returns `characters` as a string, with each that [needs it](needs_escape) spelled out as in Rust, such as
/// `\n` or `\u{202e}`.
pub fn escape(characters: impl IntoIterator<Item = char>) -> String {
    let mut escaped = String::new();
    for character in characters {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Like [`escape`], for a text of several lines, whose line ends stay.
pub fn escape_lines(text: &str) -> String {
    text.split('\n').map(|line| escape(line.chars())).collect::<Vec<_>>().join("\n")
}

/// `path` as it stands in a message.
pub fn show_path(path: &Path) -> String {
    escape(path.to_string_lossy().chars())
}

/// Returns a message from elsewhere, cut to 1,024 characters and [escaped](escape).
pub fn printable(text: &str) -> String {
    escape(text.chars().take(MAX_MESSAGE_CHARS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_changes_of_direction_and_invisible_characters_are_spelled_out() {
        let text = "\"é\"\x1b[2J\u{9b}\n\u{202e}\u{200b}\u{e0041}";
        assert_eq!(printable(text), r#""é"\u{1b}[2J\u{9b}\n\u{202e}\u{200b}\u{e0041}"#);
    }

    #[test]
    fn a_long_message_is_cut() {
        assert_eq!(printable(&"é".repeat(1 << 20)).chars().count(), MAX_MESSAGE_CHARS);
    }
}
