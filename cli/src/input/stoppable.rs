//! Reads on a thread of its own, so that a silent pipe or terminal cannot keep the command from stopping.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use super::MAX_READ_BYTES;
use crate::signals::{STOP_CHECK_INTERVAL, Stop};

/// A reader whose reads fail once a stop is requested.
pub struct Stoppable {
    /// What the thread has read. The thread closes the channel at the end of the input.
    chunks: Receiver<io::Result<Vec<u8>>>,
    /// The chunk that is being handed out.
    chunk: Cursor<Vec<u8>>,
    stop: Stop,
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
        Ok(Self { chunks, chunk: Cursor::default(), stop })
    }
}

impl Read for Stoppable {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.stop.requested() {
            let len = self.chunk.read(out)?;
            if len > 0 || out.is_empty() {
                return Ok(len);
            }
            match self.chunks.recv_timeout(STOP_CHECK_INTERVAL) {
                Ok(chunk) => self.chunk = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            }
        }
        Err(io::Error::other("stopped by a signal"))
    }
}
