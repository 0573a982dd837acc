//! Answers one request: with the metrics, or with a line that says what to ask for.

use std::io::{self, BufWriter, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame, SizeHint};
use hyper::{Method, Response, StatusCode, header};
use tokio::sync::{Semaphore, mpsc};

/// The metrics are sent in chunks of this size, and are never in memory as a whole.
const CHUNK_BYTES: usize = 32 * 1024;

/// The type of Prometheus's text format.
const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Writes the metrics. It may block, so it runs on a thread of its own.
type WriteMetrics = dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync;

/// Makes the responses. All connections share one, through clones.
#[derive(Clone)]
pub struct Responder {
    write_metrics: Arc<WriteMetrics>,
    /// One permit for each thread that writes metrics. Such a thread can outlive its connection while it
    /// waits for a survey, so the limit on connections alone would not bound the threads.
    threads: Arc<Semaphore>,
}

impl Responder {
    pub fn new(
        max_threads: usize,
        write_metrics: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { write_metrics: Arc::new(write_metrics), threads: Arc::new(Semaphore::new(max_threads)) }
    }

    pub async fn respond(&self, method: &Method, path: &str) -> Response<ResponseBody> {
        let (status, body) = match (method, path) {
            (&Method::GET, "/metrics") => (StatusCode::OK, self.stream_metrics().await),
            (&Method::HEAD, "/metrics") => (StatusCode::OK, ResponseBody::Text(None)),
            (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, ResponseBody::text("use GET\n")),
            _ => (StatusCode::NOT_FOUND, ResponseBody::text("the metrics are at /metrics\n")),
        };
        Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, CONTENT_TYPE)
            .header(header::ALLOW, "GET, HEAD")
            .body(body)
            .expect("the headers are valid constants")
    }

    /// Starts a thread that writes the metrics, as fast as the client reads them.
    async fn stream_metrics(&self) -> ResponseBody {
        let permit = Arc::clone(&self.threads).acquire_owned().await.expect("the semaphore is never closed");
        let write_metrics = Arc::clone(&self.write_metrics);
        let (sender, receiver) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let mut out = BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(&sender));
            // A write fails only when the connection has ended, and then there is nobody to tell.
            if write_metrics(&mut out).is_ok() && out.flush().is_ok() {
                let _ = sender.blocking_send(Chunk::End);
            }
        });
        ResponseBody::Metrics(receiver)
    }
}

/// What the thread that writes the metrics hands to the connection.
pub enum Chunk {
    Data(Bytes),
    /// The metrics are complete. If the thread ends without this, the client must see a broken response.
    End,
}

/// Makes a [`Chunk`] of each write, and blocks while the connection has not taken the one before.
struct ChunkWriter<'a>(&'a mpsc::Sender<Chunk>);

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Chunk::Data(Bytes::copy_from_slice(bytes));
        self.0.blocking_send(chunk).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The body of a response, as hyper takes it.
pub enum ResponseBody {
    /// A line for a person, or `None` if there is nothing left to send.
    Text(Option<Bytes>),
    Metrics(mpsc::Receiver<Chunk>),
}

impl ResponseBody {
    fn text(line: &'static str) -> Self {
        Self::Text(Some(line.into()))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = match self.get_mut() {
            Self::Text(line) => line.take().map(Frame::data).map(Ok),
            Self::Metrics(chunks) => match ready!(chunks.poll_recv(context)) {
                Some(Chunk::Data(bytes)) => Some(Ok(Frame::data(bytes))),
                Some(Chunk::End) => None,
                None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
            },
        };
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Text(Some(line)) => SizeHint::with_exact(line.len() as u64),
            _ => SizeHint::default(),
        }
    }
}
