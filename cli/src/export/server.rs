//! Gives each connection a thread and a deadline, and keeps their number bounded.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::signals::GLANCE;

/// The most connections at a time. One more ends the oldest that has not been answered, or else the oldest.
const CONNECTIONS: usize = 32;
/// How long a client has for its request and the response together, however it spreads its bytes.
const LIFETIME: Duration = Duration::from_secs(30);

/// A connection, whose reads and writes fail once its time is up.
#[derive(Debug)]
pub struct Client {
    stream: TcpStream,
    deadline: Instant,
    is_answered: AtomicBool,
}

impl Client {
    /// Its request is whole, so silent clients are ended before it.
    pub fn begin_answer(&self) {
        self.is_answered.store(true, Relaxed);
    }

    /// Waits for the client to close. Closing first, with bytes unread, could reset the response away.
    pub fn finish(mut self: &Self) -> io::Result<()> {
        self.is_answered.store(false, Relaxed);
        self.stream.shutdown(Shutdown::Write)?;
        io::copy(&mut (&mut self).take(1 << 20), &mut io::sink()).map(drop)
    }

    fn time_left(&self) -> io::Result<Option<Duration>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(Some(left)) }
    }
}

impl Read for &Client {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.time_left()?)?;
        (&self.stream).read(bytes)
    }
}

impl Write for &Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left()?)?;
        (&self.stream).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Never returns.
pub fn serve(listener: &TcpListener, answer: impl Fn(&Client) -> io::Result<()> + Send + Sync + 'static) {
    let answer = Arc::new(answer);
    let mut clients: Vec<(Weak<Client>, JoinHandle<()>)> = Vec::new();
    loop {
        let Ok((stream, _)) = listener.accept() else {
            // The process may be out of descriptors, and would otherwise spin.
            thread::sleep(GLANCE);
            continue;
        };
        clients.retain(|(_, thread)| !thread.is_finished());
        if clients.len() >= CONNECTIONS {
            let is_idle = |client: &Weak<Client>| {
                client.upgrade().is_none_or(|client| !client.is_answered.load(Relaxed))
            };
            let (client, thread) =
                clients.remove(clients.iter().position(|(client, _)| is_idle(client)).unwrap_or(0));
            // Both fail only if the connection has ended already.
            let _ = client.upgrade().map(|client| client.stream.shutdown(Shutdown::Both));
            let _ = thread.join();
        }
        let client =
            Arc::new(Client { stream, deadline: Instant::now() + LIFETIME, is_answered: false.into() });
        let (handle, answer) = (Arc::downgrade(&client), Arc::clone(&answer));
        // A failure concerns only that client, which sees its connection end.
        let thread = thread::Builder::new().name("client".to_owned()).spawn(move || drop(answer(&client)));
        clients.extend(thread.ok().map(|thread| (handle, thread)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_whose_time_is_up_is_neither_read_nor_written_although_it_has_sent_more() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut far = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        far.write_all(b"G").unwrap();
        let client = Client {
            stream: listener.accept().unwrap().0,
            deadline: Instant::now(),
            is_answered: false.into(),
        };
        let ended = [(&client).read(&mut [0]), (&client).write(b"H")];
        assert_eq!(ended.map(|result| result.unwrap_err().kind()), [io::ErrorKind::TimedOut; 2]);
    }
}
