//! Calls from awkward places: a thread-local's destructor, a handler's own thread, a small stack and a shutdown.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use fanfare::supplier::Pulled;
use fanfare::{Running, SendError};

use crate::support::*;
use crate::{alone, must_return};

#[test]
fn a_thread_locals_destructor_can_send_poll_and_dispatch() {
    struct Last(Box<dyn FnMut()>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.0();
        }
    }
    thread_local! {
        static LAST: RefCell<Option<Last>> = const { RefCell::new(None) };
    }
    let _turn = alone();
    let (sender, handled) = mpsc::channel();
    let worker = thread::spawn(move || {
        // Destructors run in the reverse order of first use, so this one comes after those of the library.
        LAST.set(None);
        let node = domain().manual().open().unwrap();
        let (mut receiver, mut ticks) = (consumer(&node, "t"), supplier(&node, "t"));
        let mut round = move || {
            send(&mut ticks, 0..1);
            node.poll(Duration::ZERO).unwrap();
            sender.send(receiver.dispatch(&mut Vec::new(), LONG)).unwrap();
        };
        round();
        LAST.set(Some(Last(Box::new(round))));
    });
    worker.join().unwrap();
    assert_eq!(handled.try_iter().collect::<Vec<_>>(), [Ok(1), Ok(1)]);
}

#[test]
fn a_handler_that_stops_itself_gets_an_error_and_still_handles_what_is_queued() {
    type Handler = OnTick<Box<dyn FnMut(u64) + Send>>;
    let _turn = alone();
    let [node] = nodes(domain());
    let (receiver, mut ticks) = (consumer(&node, "t"), supplier(&node, "t"));
    send(&mut ticks, 0..5);
    ticks.close().unwrap();
    let (give, handle) = mpsc::channel::<Running<Handler>>();
    let (sender, seen) = mpsc::channel();
    let handler: Handler = OnTick(Box::new(move |n| {
        let error = (n == 0).then(|| handle.recv().unwrap().stop().err().unwrap().to_string());
        sender.send(error).unwrap();
    }));
    give.send(receiver.spawn(handler).unwrap()).unwrap();
    let error = Some("a handler cannot wait for its own end".to_owned());
    assert_eq!(must_return(move || seen.iter().collect::<Vec<_>>()), [error, None, None, None, None]);
}

#[test]
fn a_source_that_stops_itself_gets_an_error() {
    let _turn = alone();
    let [node] = nodes(domain());
    let handle = Arc::new(Mutex::new(None::<fanfare::supplier::Pulling<TicksSupplier>>));
    let (own, (sender, errors)) = (Arc::clone(&handle), mpsc::channel());
    let pulling = supplier(&node, "t").pull(SHORT, move |_| {
        let stopped = own.lock().unwrap().take().map(|pulling| pulling.stop().unwrap_err().to_string());
        stopped.into_iter().for_each(|error| sender.send(error).unwrap());
        Ok(Pulled::Nothing)
    });
    *handle.lock().unwrap() = Some(pulling.unwrap());
    let _receiver = consumer(&node, "t");
    assert_eq!(errors.recv_timeout(LONG).unwrap(), "a source of events cannot wait for its own end");
}

#[test]
fn exactly_the_sends_that_succeed_during_a_shutdown_arrive() {
    let _turn = alone();
    let settings = domain();
    let peer = settings.clone().open().unwrap();
    let mut receiver = consumer(&peer, "t");
    for _ in 0..5 {
        let node = settings.clone().open().unwrap();
        let mut ticks = supplier(&node, "t");
        let sender = thread::spawn(move || {
            (0..60_000).take_while(|n| ticks.tick(*n) != Err(SendError::Closed)).count()
        });
        expect(&mut receiver, 0..100);
        node.shutdown();
        expect(&mut receiver, 100..sender.join().unwrap() as u64);
        assert_eq!(drain(&mut receiver), [0; 0]);
    }
}

const PIXELS: usize = 3 << 20;

#[fanfare::data]
struct Frame {
    pixels: Option<Box<[u8; PIXELS]>>,
}

#[fanfare::interface]
trait Camera {
    fn pixels(&mut self, pixels: Box<[u8; PIXELS]>);
    fn frame(&mut self, frame: Frame);
}

#[test]
fn a_large_boxed_array_is_sent_and_received_on_a_small_stack() {
    let _turn = alone();
    let work = || {
        let [node] = nodes(domain());
        let mut receiver = node.consumer("t").open::<CameraConsumer>().unwrap();
        let mut camera = node.supplier("t").open::<CameraSupplier>().unwrap();
        let sent: Box<[u8; PIXELS]> = (0..PIXELS).map(|n| n as u8).collect::<Vec<_>>().try_into().unwrap();
        camera.pixels(&sent).unwrap();
        let CameraEvent::Pixels { pixels } = receiver.recv_timeout(LONG).unwrap().event() else {
            panic!("no pixels")
        };
        camera.frame(Frame { pixels: Some(pixels) }).unwrap();
        let CameraEvent::Frame { frame } = receiver.recv_timeout(LONG).unwrap().event() else {
            panic!("no frame")
        };
        assert!(fanfare::unarchive::<Frame>(&fanfare::archive(&frame)).pixels == Some(sent));
    };
    thread::Builder::new().stack_size(512 * 1024).spawn(work).unwrap().join().unwrap();
}
