//! Whether a consumer is an application's, or one of the two kinds that a relay has.

use fanfare_multicast::wire::{Malformed, Put, Reader};

use crate::base::limits;

const RECEIVE: u8 = 0;
const CARRY: u8 = 1;
const ASK: u8 = 2;

/// Why a consumer exists. Relays use it to tell real interest in a subject from each other's forwarding.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The consumer wants events for itself.
    #[default]
    Receive,
    /// The consumer takes events for a relay to forward. It is no sign that anybody wants them.
    Carry,
    /// The consumer takes no events. It tells other relays of an interest that has come through these
    /// networks.
    Ask(Vec<u64>),
}

impl Purpose {
    pub fn write<'a>(&self, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
        match self {
            Self::Receive => out.u8(RECEIVE),
            Self::Carry => out.u8(CARRY),
            Self::Ask(networks) => {
                out.u8(ASK).u32(networks.len() as u32);
                for network in networks {
                    out.u64(*network);
                }
                out
            }
        }
    }

    /// A purpose that this build does not know is read as an application's.
    pub fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        match input.u8()? {
            CARRY => Ok(Self::Carry),
            ASK => {
                let count = input.u32()? as usize;
                if count > limits::HOPS {
                    return Err(Malformed);
                }
                let networks = (0..count).map(|_| input.u64()).collect::<Result<_, _>>()?;
                Ok(Self::Ask(networks))
            }
            _ => Ok(Self::Receive),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purpose_is_read_as_it_was_written_unless_it_is_missing_or_its_path_is_too_long() {
        let reread = |purpose: &Purpose| Purpose::read(&mut Reader::new(purpose.write(&mut Vec::new())));
        for purpose in [Purpose::Receive, Purpose::Carry, Purpose::Ask(vec![7; limits::HOPS])] {
            assert_eq!(reread(&purpose), Ok(purpose));
        }
        assert_eq!(reread(&Purpose::Ask(vec![7; limits::HOPS + 1])), Err(Malformed));
        assert_eq!(Purpose::read(&mut Reader::new(&[])), Err(Malformed));
    }
}
