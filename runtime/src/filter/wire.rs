//! How a filter travels to suppliers: as its texts, which they parse again under the same limits.

use fanfare_multicast::wire::{Malformed, Put, Reader};

use super::compose::{Filter, Node, too_deep};
use super::expression::Language;
use super::scanner::check_size;
use super::{FilterError, IntoFilter};
use crate::base::limits::NESTING;

const ALL: u8 = 0;
const SQL: u8 = 1;
const ETCL: u8 = 2;
const TYPES: u8 = 3;
const NOT: u8 = 4;
const AND: u8 = 5;
const OR: u8 = 6;

/// The most bytes that the encoding takes for each byte that the limit counts.
const FRAMING: usize = 6;

impl Filter {
    /// A form that [`from_bytes`](Self::from_bytes) reads in any later version.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self.node() {
            Node::All | Node::Refused(_) => out.u8(ALL),
            Node::Text(parsed) => {
                out.u8(if parsed.language == Language::Sql { SQL } else { ETCL }).blob(parsed.text.as_bytes())
            }
            Node::Types(types) => {
                let globs = types.iter().flat_map(|wanted| &wanted.globs);
                globs.fold(out.u8(TYPES).u32(types.len() as u32), |out, glob| out.blob(glob.as_bytes()))
            }
            Node::Not(_) => out.u8(NOT),
            Node::And(operands) => out.u8(AND).u32(operands.len() as u32),
            Node::Or(operands) => out.u8(OR).u32(operands.len() as u32),
        };
        self.node().operands().iter().for_each(|operand| operand.write(out));
    }

    /// Parses what [`to_bytes`](Self::to_bytes) wrote, under the same limits as any filter.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FilterError> {
        check_size(bytes.len() / FRAMING)?;
        read(&mut Reader::new(bytes), 0)
    }
}

fn read(input: &mut Reader<'_>, depth: usize) -> Result<Filter, FilterError> {
    let cut = |_: Malformed| FilterError::new("the filter's encoding is malformed");
    let operands = |input: &mut Reader<'_>| {
        (0..input.u32().map_err(cut)?).map(|_| read(input, depth + 1)).collect::<Result<_, _>>()
    };
    let node = match input.u8().map_err(cut)? {
        _ if depth > NESTING => return Err(too_deep()),
        ALL => Node::All,
        SQL => return Filter::parse(Language::Sql, input.text().map_err(cut)?),
        ETCL => return Filter::parse(Language::Etcl, input.text().map_err(cut)?),
        TYPES => {
            let types = (0..input.u32().map_err(cut)?).map(|_| Ok((input.text()?, input.text()?)));
            return Filter::event_types(types.collect::<Result<Vec<_>, _>>().map_err(cut)?);
        }
        NOT => Node::Not(read(input, depth + 1)?),
        AND => Node::And(operands(input)?),
        OR => Node::Or(operands(input)?),
        _ => return Err(cut(Malformed)),
    };
    Filter::new(node).into_filter()
}
