//! Reads on a thread of its own, so that a silent pipe or terminal cannot keep the command from stopping.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use super::MAX_READ_BYTES;
use crate::signals::{STOP_CHECK_INTERVAL, Stop};

/// A reader that ends once a stop is requested. That is an error if more input was ready, and otherwise looks like the end.
pub struct Stoppable {
    /// What the thread has read. The thread closes the channel at the end of the input.
    chunks: Receiver<io::Result<Vec<u8>>>,
    /// The chunk that is being handed out.
    chunk: Cursor<Vec<u8>>,
    stop: Stop,
    /// Whether the input itself has ended.
    has_ended: bool,
}

impl Stoppable {
    /// Starts the thread. Nothing joins it, because it may be blocked in a read until the process ends.
    pub fn new(mut reader: impl Read + Send + 'static, stop: Stop) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(1);
        thread::Builder::new().name("input".to_owned()).spawn(move || {
            let mut buffer = vec![0; MAX_READ_BYTES];
            loop {
                let chunk = match reader.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|len| buffer[..len].to_vec()),
                };
                let failed = chunk.is_err();
                if sender.send(chunk).is_err() || failed {
                    return;
                }
            }
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), stop, has_ended: false })
    }

    /// Whether all of the input has been read.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }
}

impl Read for Stoppable {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let is_stopping = self.stop.requested();
            if self.chunk.position() < self.chunk.get_ref().len() as u64 || out.is_empty() {
                return if is_stopping {
                    Err(io::Error::other("stopped by a signal"))
                } else {
                    self.chunk.read(out)
                };
            }
            match self.chunks.recv_timeout(STOP_CHECK_INTERVAL) {
                Ok(chunk) => self.chunk = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) if is_stopping => return Ok(0),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    self.has_ended = true;
                    return Ok(0);
                }
            }
        }
    }
}
