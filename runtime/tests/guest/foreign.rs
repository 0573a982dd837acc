//! Each kind of foreign code calls the node, shuts it down, blocks and panics.

use std::pin::pin;
use std::sync::{Arc, Mutex, Once, mpsc};
use std::task::{Context, RawWaker, RawWakerVTable, Wake, Waker};
use std::thread;
use std::time::Duration;

use fanfare::{Discard, Node, NodeBuilder, StructuredEvent, StructuredSupplier};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::support::*;
use crate::{alone, must_return};

/// What the foreign code does, the first time that it runs.
#[derive(Clone)]
struct Code(Arc<Mutex<Option<Action>>>);

type Action = Box<dyn FnOnce() + Send>;

impl Code {
    fn run(&self) {
        let action = self.0.lock().unwrap().take();
        action.into_iter().for_each(|action| action());
    }

    fn has_begun(&self) -> bool {
        self.0.lock().unwrap().is_none()
    }
}

struct Scene {
    settings: NodeBuilder,
    node: Node,
    peer: Node,
    code: Code,
}

impl Scene {
    /// Sends on the subject `own` until the code has begun.
    fn trigger(&self) {
        let mut ticks = supplier(&self.peer, "own");
        eventually(|| {
            (0..8).for_each(|n| _ = ticks.nonblocking().tick(n));
            self.code.has_begun()
        });
    }

    /// Receives on a thread that a panic may end.
    fn dispatch(&self, mut consumer: TicksConsumer) {
        let code = self.code.clone();
        thread::spawn(move || {
            while !code.has_begun() {
                let _ = consumer.dispatch(&mut Vec::new(), SHORT);
            }
        });
        self.trigger();
    }

    /// Leaves `waker` with a consumer that is kept until the code has begun.
    fn await_event(&self, waker: Waker) {
        let mut consumer = consumer(&self.node, "own");
        assert!(pin!(consumer.recv_async()).poll(&mut Context::from_waker(&waker)).is_pending());
        drop(waker);
        self.trigger();
    }
}

struct OnWake(Code);

impl Wake for OnWake {
    fn wake(self: Arc<Self>) {
        self.0.run();
    }
}

struct OnDrop(Code);

impl Wake for OnDrop {
    fn wake(self: Arc<Self>) {}
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.run();
    }
}

/// The code of the subscriber, and of the waker that acts when it is cloned.
static SUBSCRIBER_CODE: Mutex<Option<Code>> = Mutex::new(None);
static CLONE_CODE: Mutex<Option<Code>> = Mutex::new(None);

fn run_if_set(slot: &Mutex<Option<Code>>) {
    let code = slot.lock().unwrap().clone();
    code.iter().for_each(Code::run);
}

struct OnEvent;

impl Subscriber for OnEvent {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, event: &Event<'_>) {
        // Only the node of the scene has such a consumer.
        if format!("{event:?}").contains("of traced closed") {
            run_if_set(&SUBSCRIBER_CODE);
        }
    }
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn subscriber(scene: &Scene) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(OnEvent).unwrap());
    *SUBSCRIBER_CODE.lock().unwrap() = Some(scene.code.clone());
    let _consumer = consumer(&scene.node, "traced");
    send(&mut supplier(&scene.peer, "traced"), 0..1);
    eventually(|| scene.code.has_begun());
}

#[cfg(feature = "metrics")]
fn recorder(scene: &Scene) {
    use metrics::{Counter, Gauge, Histogram, Key, KeyName, SharedString, Unit};
    static CODE: Mutex<Option<Code>> = Mutex::new(None);
    struct OnRegister;
    impl metrics::Recorder for OnRegister {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn register_counter(&self, _: &Key, _: &metrics::Metadata<'_>) -> Counter {
            run_if_set(&CODE);
            Counter::noop()
        }
        fn register_gauge(&self, _: &Key, _: &metrics::Metadata<'_>) -> Gauge {
            Gauge::noop()
        }
        fn register_histogram(&self, _: &Key, _: &metrics::Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| assert!(metrics::set_global_recorder(OnRegister).is_ok()));
    *CODE.lock().unwrap() = Some(scene.code.clone());
    scene.node.record_metrics(LONG).unwrap();
    eventually(|| scene.code.has_begun());
}

fn wake_of_a_waker(scene: &Scene) {
    scene.await_event(Arc::new(OnWake(scene.code.clone())).into());
}

fn drop_of_a_waker(scene: &Scene) {
    scene.await_event(Arc::new(OnDrop(scene.code.clone())).into());
}

#[allow(unsafe_code)]
fn clone_of_a_waker(scene: &Scene) {
    static TABLE: RawWakerVTable = RawWakerVTable::new(clone, drop, drop, drop);
    fn clone(data: *const ()) -> RawWaker {
        run_if_set(&CLONE_CODE);
        RawWaker::new(data, &TABLE)
    }
    *CLONE_CODE.lock().unwrap() = Some(scene.code.clone());
    // SAFETY: none of the functions uses the pointer.
    let waker = unsafe { Waker::new(std::ptr::null(), &TABLE) };
    let mut directory = scene.node.directory("nothing").unwrap();
    thread::spawn(move || pin!(directory.recv_async()).poll(&mut Context::from_waker(&waker)).is_ready());
    eventually(|| scene.code.has_begun());
}

fn handler(scene: &Scene) {
    let code = scene.code.clone();
    let _running = consumer(&scene.node, "own").spawn(OnTick(move |_| code.run())).unwrap();
    scene.trigger();
}

fn drop_of_a_handler(scene: &Scene) {
    let value = OnDrop(scene.code.clone());
    let consumer = scene.node.consumer("own").on_loss(move |_| _ = &value).open::<TicksConsumer>().unwrap();
    thread::spawn(move || drop(consumer));
    eventually(|| scene.code.has_begun());
}

fn filter_closure(scene: &Scene) {
    let code = scene.code.clone();
    let keep = move |_: &fanfare::Received<TicksConsumer>| {
        code.run();
        true
    };
    scene.dispatch(scene.node.consumer("own").filter_with(keep).open().unwrap());
}

fn callback(scene: &Scene) {
    let code = scene.code.clone();
    let small = scene.node.consumer("own").capacity(1).discard(Discard::Oldest);
    scene.dispatch(small.on_dead_letter(move |_| code.run()).open().unwrap());
}

fn thread_hook(scene: &Scene) {
    let code = scene.code.clone();
    let hooked = scene.settings.clone().on_thread_start(move |_| code.run()).open().unwrap();
    eventually(|| scene.code.has_begun());
    thread::spawn(move || drop(hooked));
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Returns,
    ShutsDown,
    Panics,
}

type Kind = fn(&Scene);

const KINDS: &[(&str, Kind)] = &[
    ("subscriber", subscriber),
    #[cfg(feature = "metrics")]
    ("recorder", recorder),
    ("wake", wake_of_a_waker),
    ("drop of a waker", drop_of_a_waker),
    ("clone of a waker", clone_of_a_waker),
    ("handler", handler),
    ("drop of a closure", drop_of_a_handler),
    ("filter", filter_closure),
    ("callback", callback),
    ("hook", thread_hook),
];

/// Has each kind of code run `action`, which gets the node and a gate that opens when the other consumers have had their
/// events.
fn in_each_kind(outcome: Outcome, action: fn(&Node, &mpsc::Receiver<()>)) {
    let _turn = alone();
    for &(name, kind) in KINDS {
        println!("in the {name}");
        must_return(move || {
            let settings = domain();
            let [node, peer] = nodes(settings.clone());
            let ((open_gate, gate), (ended, has_ended)) = (mpsc::channel(), mpsc::channel());
            let inner = node.clone();
            let code = Code(Arc::new(Mutex::new(Some(Box::new(move || {
                action(&inner, &gate);
                ended.send(()).unwrap();
            })))));
            let mut bystander = consumer(&node, "other");
            let scene = Scene { settings, node, peer, code };
            kind(&scene);
            if outcome != Outcome::ShutsDown {
                // No thread of the test waits on the node, so the close ends only if the node reads its sockets itself.
                let mut ticks = supplier(&scene.peer, "other");
                send(&mut ticks, 0..1000);
                assert_eq!(ticks.close().unwrap().consumers, 1);
                expect(&mut bystander, 0..1000);
            }
            let _ = open_gate.send(());
            assert_eq!(has_ended.recv().is_err(), outcome == Outcome::Panics);
        });
    }
}

#[test]
fn foreign_code_can_call_every_method_of_its_node() {
    in_each_kind(Outcome::Returns, |node, _| {
        node.settle();
        assert_ne!(node.id().to_string(), "");
        assert!(node.stats().peers > 0);
        assert!(node.notices().try_recv().is_ok());
        assert!(node.set_keys([]).is_err() && node.set_subject_keys("a", []).is_err());
        assert!(!node.has_subject_keys("a"));
        node.poll(Duration::ZERO).unwrap();
        let _ = (node.descriptor(), node.next_deadline());
        #[cfg(feature = "metrics")]
        assert!(node.record_metrics(LONG).is_ok() || thread::current().name() == Some("fanfare-metrics"));
        assert!(!node.directory("#").unwrap().survey(LONG).nodes.is_empty());
        let mut inner = node.consumer("inner").open::<fanfare::RawConsumer>().unwrap();
        let mut supplier = node.supplier("inner").open::<StructuredSupplier>().unwrap();
        supplier.send(&StructuredEvent::default()).unwrap();
        supplier.close().unwrap();
        inner.recv().unwrap();
    });
}

#[test]
fn foreign_code_can_shut_its_node_down() {
    in_each_kind(Outcome::ShutsDown, |node, _| {
        node.shutdown();
        assert!(node.poll(Duration::ZERO).is_err());
    });
}

#[test]
fn foreign_code_that_blocks_holds_up_no_other_consumer() {
    in_each_kind(Outcome::Returns, |_, gate| gate.recv().unwrap());
}

#[test]
fn foreign_code_that_panics_harms_no_other_consumer() {
    in_each_kind(Outcome::Panics, |_, _| panic!("on purpose"));
}

#[test]
fn a_node_works_after_the_hook_of_its_reactor_has_panicked() {
    let _turn = alone();
    must_return(|| domain().on_thread_start(|_| panic!("on purpose")).open().unwrap().settle());
}
