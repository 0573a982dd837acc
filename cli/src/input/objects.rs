//! Finds the objects in the input: one after another, or as the elements of one array.

use std::io::Read;

use fanfare::{Fields, limits};

use super::json::{self, Parsed};
use super::window::Window;
use super::{InputError, Position};

/// The most bytes in the text of one object. Indentation and escapes make it longer than its event.
const MAX_OBJECT_BYTES: usize = 4 * limits::EVENT_BYTES;

/// One object of the input.
#[derive(Debug, PartialEq)]
pub struct Object {
    /// Where the opening brace is.
    pub at: Position,
    pub fields: Fields,
}

/// The objects of an input, each as soon as its closing brace has arrived. An error is the last item.
///
/// It buffers for itself, and holds the text of one object at a time.
pub struct Objects<R> {
    window: Window<R>,
    state: State,
    /// Levels of an object that lie outside its event's values, and so do not count as nesting.
    outer_levels: usize,
    /// [`MAX_OBJECT_BYTES`], unless a test has lowered it.
    max_object_bytes: usize,
}

/// What was read last, which decides what may come next.
#[derive(Clone, Copy)]
enum State {
    Nothing,
    /// An object outside any array.
    Object,
    ArrayStart,
    /// An object inside the array.
    Element,
    Comma,
    ArrayEnd,
    /// The end of the input, or an error. The iterator is exhausted.
    Finished,
}

impl<R: Read> Objects<R> {
    pub fn new(reader: R) -> Self {
        Self {
            window: Window::new(reader),
            state: State::Nothing,
            outer_levels: 0,
            max_object_bytes: MAX_OBJECT_BYTES,
        }
    }

    /// Says whether the objects are envelopes, which may nest one level deeper than fields.
    pub fn envelopes(self, are_envelopes: bool) -> Self {
        let outer_levels = if are_envelopes { 1 } else { 0 };
        Self { outer_levels, ..self }
    }

    #[cfg(test)]
    pub(super) fn max_object_bytes(self, max_object_bytes: usize) -> Self {
        Self { max_object_bytes, ..self }
    }

    /// Skips the punctuation before the next object, and parses that object.
    fn advance(&mut self) -> Result<Option<Object>, InputError> {
        loop {
            self.state = match (self.state, self.window.skip_blanks()?) {
                (State::Nothing | State::Object | State::ArrayEnd, None) => return Ok(None),
                (State::Nothing | State::Object, Some(b'{')) => return self.object(State::Object).map(Some),
                (State::ArrayStart | State::Comma, Some(b'{')) => {
                    return self.object(State::Element).map(Some);
                }
                (State::Nothing, Some(b'[')) => State::ArrayStart,
                (State::Element, Some(b',')) => State::Comma,
                (State::ArrayStart | State::Element, Some(b']')) => State::ArrayEnd,
                (_, found) => return Err(self.unexpected(found)),
            };
            self.window.consume(1);
        }
    }

    /// Parses and consumes the object at the start of the window.
    fn object(&mut self, next_state: State) -> Result<Object, InputError> {
        let Parsed { fields, len } = match json::parse(self.window.text(), self.outer_levels) {
            Ok(parsed) if parsed.len <= self.max_object_bytes => parsed,
            // The object may only have been cut off by the end of a read.
            _ => self.wait_for_object()?,
        };
        let at = self.window.position();
        self.window.consume(len);
        self.state = next_state;
        Ok(Object { at, fields })
    }

    /// Reads on to the object's end or its first syntax error, and parses it once. This takes linear time
    /// however small the reads are, and does not wait for input that follows a broken line.
    fn wait_for_object(&mut self) -> Result<Parsed, InputError> {
        let limit = self.max_object_bytes;
        if self.window.look_ahead(limit + 1, json::skip)? > limit {
            let cause =
                format!("this object's text is over the limit of {limit} bytes; split it into several");
            return Err(self.window.error_at(0, cause));
        }
        json::parse(self.window.text(), self.outer_levels).map_err(|parse_error| {
            let start = self.window.position();
            let mut error = self.window.error_at(parse_error.offset, parse_error.cause);
            if self.window.text()[..parse_error.offset].iter().any(|byte| b"\r\n".contains(byte)) {
                error.cause += &format!(" (in the object that starts at {start})");
            }
            error
        })
    }

    /// The error for a byte that may not follow what was read last. `None` is the end of the input.
    fn unexpected(&self, found: Option<u8>) -> InputError {
        let character = json::describe_start(self.window.text());
        let cause = match (self.state, found) {
            (_, None) => "the input ends inside the array; close it with `]`".to_owned(),
            (State::Comma, Some(b']')) => "the array ends with a comma; remove it".to_owned(),
            (State::Object, Some(b',')) => {
                "a comma follows an object; remove it, or put all the objects inside `[` and `]`".to_owned()
            }
            (State::Element, _) => format!("expected `,` or `]` after an object, found {character}"),
            (State::ArrayEnd, _) => {
                format!("found {character} after the array, which must be the whole input")
            }
            _ => {
                format!("expected a JSON object, found {character}; write each event as {{\"name\": value}}")
            }
        };
        self.window.error_at(0, cause)
    }
}

impl<R: Read> Iterator for Objects<R> {
    type Item = Result<Object, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let State::Finished = self.state {
            return None;
        }
        let item = self.advance().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.state = State::Finished;
        }
        item
    }
}
