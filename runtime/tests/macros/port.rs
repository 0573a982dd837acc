//! A port that keeps what a generated supplier sends, so that no test needs a network.

use fanfare::__support::rkyv::util::AlignedVec;
use fanfare::__support::{Encode, Encoder, Port, Scratch};
use fanfare::SendError;

/// Each event's method and bytes.
#[derive(Debug, Default)]
pub struct RecordingPort(pub Vec<(u16, AlignedVec)>);

impl Port for RecordingPort {
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        let (mut room, mut scratch) = (vec![0; 1 << 18], Scratch::default());
        let mut encoder = Encoder::new(&mut room, &mut scratch);
        event.encode(&mut encoder).expect("a small event encodes");
        let (len, mut bytes) = (encoder.written(), AlignedVec::new());
        bytes.extend_from_slice(&room[..len]);
        self.0.push((method, bytes));
        Ok(())
    }

    async fn send_async(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        self.send(method, event)
    }
}
