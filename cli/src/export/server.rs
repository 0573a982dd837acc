//! Accepts connections and lets hyper serve one request on each, within limits that no client can stretch.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::response::Responder;

/// The most connections at a time. One more ends the oldest that is idle, or else the oldest of all.
/// Refusing the new one instead would let silent clients keep Prometheus out.
pub const MAX_CONNECTIONS: usize = 32;

/// How long a client has for its request and the response together, however it spreads its bytes.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// The most bytes in a request's line and headers.
const MAX_HEAD_BYTES: usize = 16 * 1024;

/// The most bytes that are read and thrown away after the response.
const MAX_DRAIN_BYTES: u64 = 1 << 20;

/// The pause after `accept` has failed. The process may be out of descriptors, and would otherwise spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// An open connection, as the accepting loop knows it.
struct Connection {
    task: JoinHandle<()>,
    /// Set from when the request is whole until the response is written. Otherwise the connection is idle.
    is_responding: Arc<AtomicBool>,
}

/// Serves until the runtime shuts down.
pub async fn serve(listener: TcpListener, responder: Responder) {
    // The oldest comes first.
    let mut connections: Vec<Connection> = Vec::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() >= MAX_CONNECTIONS {
            evict_one(&mut connections).await;
        }
        let is_responding = Arc::new(AtomicBool::new(false));
        let serving =
            serve_connection(socket, responder.clone(), Arc::clone(&is_responding), CONNECTION_TIMEOUT);
        connections.push(Connection { task: tokio::spawn(serving), is_responding });
    }
}

/// Ends the oldest idle connection, or else the oldest of all, and waits until its socket is closed.
async fn evict_one(connections: &mut Vec<Connection>) {
    let oldest_idle =
        connections.iter().position(|connection| !connection.is_responding.load(Ordering::Relaxed));
    let evicted = connections.remove(oldest_idle.unwrap_or(0));
    evicted.task.abort();
    let _ = evicted.task.await;
}

/// Answers one request and closes `socket`, all within `timeout`.
///
/// Errors are ignored, because each concerns only this client, which sees its connection end.
async fn serve_connection(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    responder: Responder,
    is_responding: Arc<AtomicBool>,
    timeout: Duration,
) {
    let service = service_fn(|request: Request<Incoming>| {
        is_responding.store(true, Ordering::Relaxed);
        let responder = responder.clone();
        async move { Ok::<_, Infallible>(responder.respond(request.method(), request.uri().path()).await) }
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        // Tools such as `nc` close their half of the connection once the request is sent.
        .half_close(true)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_HEAD_BYTES)
        .title_case_headers(true)
        .auto_date_header(false);

    let exchange = async {
        let _ = http.serve_connection(TokioIo::new(&mut socket), service).await;
        is_responding.store(false, Ordering::Relaxed);
        // Wait for the client to close. Closing first, with bytes unread, could reset the response away.
        let _ = socket.shutdown().await;
        let _ = tokio::io::copy(&mut socket.take(MAX_DRAIN_BYTES), &mut tokio::io::sink()).await;
    };
    let _ = tokio::time::timeout(timeout, exchange).await;
}

#[cfg(test)]
mod tests {
    use std::io;

    use tokio::io::DuplexStream;

    use super::*;

    /// Far longer than any of these tests takes.
    const TEST_TIMEOUT: Duration = Duration::from_secs(60);

    fn small_metrics() -> Responder {
        Responder::new(1, |out| out.write_all(b"up 1\n"))
    }

    /// The client's end of a connection in memory, and the task that serves the other end.
    fn connect(responder: Responder, timeout: Duration) -> (DuplexStream, JoinHandle<()>) {
        let (client, server) = tokio::io::duplex(1024);
        (client, tokio::spawn(serve_connection(server, responder, Arc::default(), timeout)))
    }

    async fn ask(responder: Responder, mut request: impl AsyncRead + Unpin) -> String {
        let (mut client, _) = connect(responder, TEST_TIMEOUT);
        // The server stops reading a request that has no end.
        let _ = tokio::io::copy(&mut request, &mut client).await;
        client.shutdown().await.unwrap();
        let mut response = String::new();
        client.read_to_string(&mut response).await.unwrap();
        response
    }

    /// The status code, or `None` if the connection closed without a response.
    async fn status(request: impl AsyncRead + Unpin) -> Option<u16> {
        ask(small_metrics(), request).await.split(' ').nth(1).map(|code| code.parse().unwrap())
    }

    #[tokio::test]
    async fn only_a_whole_get_or_head_of_the_metrics_is_a_scrape() {
        let cases: [(&[u8], _); 8] = [
            (b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n", Some(200)),
            (b"HEAD /metrics?a=b HTTP/1.0\n\n", Some(200)),
            (b"GET / HTTP/1.1\r\n\r\n", Some(404)),
            (b"POST /metrics HTTP/1.1\r\n\r\n", Some(405)),
            (b"GET /metrics HTTP/1.1\r\nHost: x\r\n", None),
            (b"GET /metrics HTTP/2\r\n\r\n", Some(400)),
            (b"\x16\x03\x01\xff\n", Some(400)),
            (b"", None),
        ];
        for (request, expected) in cases {
            assert_eq!(status(request).await, expected, "{}", request.escape_ascii());
        }
    }

    #[tokio::test]
    async fn a_request_without_end_is_refused_at_the_limit() {
        assert_eq!(status(tokio::io::repeat(b'x')).await, Some(431));
        assert_eq!(status(b"GET /metrics HTTP/1.1\r\n".chain(tokio::io::repeat(b'x'))).await, Some(431));
    }

    #[tokio::test]
    async fn metrics_that_were_cut_short_lack_the_last_chunk() {
        let request = &b"GET /metrics HTTP/1.1\r\n\r\n"[..];
        assert!(ask(small_metrics(), request).await.ends_with("up 1\n\r\n0\r\n\r\n"));
        let failing = Responder::new(1, |out| out.write_all(b"up").and(Err(io::ErrorKind::Other.into())));
        assert!(!ask(failing, request).await.ends_with("\r\n0\r\n\r\n"));
    }

    #[tokio::test]
    async fn a_client_whose_time_is_up_is_closed_although_it_keeps_sending() {
        let (mut client, _) = connect(small_metrics(), Duration::from_millis(50));
        // This takes at least 10 s, and stays below the limit on a request's size.
        for _ in 0..1000 {
            if client.write_all(b"G").await.is_err() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the connection is still open");
    }

    #[tokio::test]
    async fn a_client_that_does_not_read_is_closed_when_its_time_is_up() {
        let large = Responder::new(1, |out| out.write_all(&vec![b'x'; 1 << 20]));
        let (mut client, task) = connect(large, Duration::from_millis(50));
        client.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").await.unwrap();
        tokio::time::timeout(TEST_TIMEOUT, task).await.unwrap().unwrap();
    }
}
