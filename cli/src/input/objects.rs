//! Finds the objects in the input: one after another, or as the elements of one array.

use std::io::Read;

use fanfare::{Fields, limits};

use super::window::Window;
use super::{InputError, Position, json};

/// The most bytes in the text of one object. Indentation and escapes make it longer than its event.
const OBJECT_BYTES: usize = 4 * limits::EVENT_BYTES;

/// One object of the input.
#[derive(Debug, PartialEq)]
pub struct Object {
    /// Where it starts.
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
    pub(super) object_bytes: usize,
}

/// What was read last.
#[derive(Clone, Copy)]
enum State {
    Nothing,
    Object,
    ArrayStart,
    Element,
    Comma,
    ArrayEnd,
    Everything,
}

impl<R: Read> Objects<R> {
    pub fn new(reader: R) -> Self {
        Self {
            window: Window::new(reader),
            state: State::Nothing,
            outer_levels: 0,
            object_bytes: OBJECT_BYTES,
        }
    }

    /// Says whether the objects are envelopes, which may nest one level deeper than fields.
    pub fn envelopes(self, envelopes: bool) -> Self {
        Self { outer_levels: envelopes.into(), ..self }
    }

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

    fn object(&mut self, then: State) -> Result<Object, InputError> {
        let (fields, len) = match json::parse(self.window.text(), self.outer_levels) {
            Ok((fields, len)) if len <= self.object_bytes => (fields, len),
            // The object may only have been cut off by the end of a read.
            _ => self.wait_for_object()?,
        };
        let at = self.window.position();
        self.window.consume(len);
        self.state = then;
        Ok(Object { at, fields })
    }

    /// Reads on to the object's end or its first fault, and parses it once. That takes linear time
    /// however small the reads are, and does not wait for input that follows a broken line.
    fn wait_for_object(&mut self) -> Result<(Fields, usize), InputError> {
        let limit = self.object_bytes;
        if self.window.look_ahead(limit + 1, json::skip)? > limit {
            let cause =
                format!("this object's text is over the limit of {limit} bytes; split it into several");
            return Err(self.window.error_at(0, cause));
        }
        json::parse(self.window.text(), self.outer_levels).map_err(|fault| {
            let start = self.window.position();
            let mut error = self.window.error_at(fault.offset, fault.cause);
            if self.window.text()[..fault.offset].iter().any(|byte| b"\r\n".contains(byte)) {
                error.cause += &format!(" (in the object that starts at {start})");
            }
            error
        })
    }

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
        if let State::Everything = self.state {
            return None;
        }
        let item = self.advance().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.state = State::Everything;
        }
        item
    }
}
