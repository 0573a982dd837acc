//! Whether a consumer is an application's, or one of the two kinds that a relay has.

use fanfare_multicast::wire::{Malformed, Put, Reader};

use crate::limits;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It wants events for itself.
    #[default]
    Receive,
    /// It takes a route's events, which says nothing of what is wanted.
    Carry,
    /// It takes no events. It tells other relays of a want that has come through these networks.
    Ask(Vec<u64>),
}

impl Purpose {
    pub fn write<'a>(&self, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
        match self {
            Self::Receive => out.u8(0),
            Self::Carry => out.u8(1),
            Self::Ask(via) => {
                via.iter().fold(out.u8(2).u32(via.len() as u32), |out, network| out.u64(*network))
            }
        }
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        match input.u8().unwrap_or(0) {
            1 => Ok(Self::Carry),
            2 => match input.u32()? as usize {
                count @ ..=limits::HOPS => {
                    (0..count).map(|_| input.u64()).collect::<Result<_, _>>().map(Self::Ask)
                }
                _ => Err(Malformed),
            },
            _ => Ok(Self::Receive),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purpose_is_read_as_it_was_written_unless_its_path_is_too_long() {
        let reread = |purpose: &Purpose| Purpose::read(&mut Reader::new(purpose.write(&mut Vec::new())));
        for purpose in [Purpose::Receive, Purpose::Carry, Purpose::Ask(vec![7; limits::HOPS])] {
            assert_eq!(reread(&purpose), Ok(purpose));
        }
        assert_eq!(reread(&Purpose::Ask(vec![7; limits::HOPS + 1])), Err(Malformed));
    }
}
