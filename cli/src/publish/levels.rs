//! Checks the texts of the input that are to be a subject, or a part of one.
//!
//! The supplier refuses a bad subject too, but cannot tell a dot in a field from one between two levels.

/// An error message shows no more characters than this of a text.
const MAX_QUOTED_CHARS: usize = 80;

/// Why a text is not made of valid levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum LevelError {
    #[error("a level is empty")]
    Empty,
    #[error("it has a dot, and only a `#` in the pattern takes several levels")]
    Dot,
    #[error("it has the wildcard {0:?}")]
    Wildcard(char),
    #[error("it has {0:?}, and only visible characters are allowed")]
    Invisible(char),
}

/// Checks that `text` is exactly one level.
pub fn check_level(text: &str) -> Result<(), LevelError> {
    if text.is_empty() {
        return Err(LevelError::Empty);
    }
    for character in text.chars() {
        match character {
            '.' => return Err(LevelError::Dot),
            '*' | '#' => return Err(LevelError::Wildcard(character)),
            _ if character.is_control() || character.is_whitespace() => {
                return Err(LevelError::Invisible(character));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks that `text` is one level, or several that are joined by dots.
pub fn check_levels(text: &str) -> Result<(), LevelError> {
    text.split('.').try_for_each(check_level)
}

/// Quotes `text` for an error message, and cuts it if it is long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
