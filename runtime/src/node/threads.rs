//! Starts a node's threads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use super::tracer::Tracer;
use crate::base::error::Error;
use crate::base::foreign;
use crate::base::worker::Worker;

/// The application's function that each thread of the node calls first, with the thread's name.
pub(super) type ThreadHook = Arc<dyn Fn(&str) + Send + Sync>;

/// Starts a thread that runs the application's `hook`, and then `work`.
pub(super) fn spawn<T: Send + 'static>(
    hook: Option<ThreadHook>,
    name: &'static str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Worker<T>, Error> {
    let body = move || {
        if let Some(hook) = hook {
            foreign::contain(move || hook(name));
        }
        work()
    };
    Worker::spawn(name, body).map_err(Error::io("start a thread"))
}

/// The waker that has the lines of `tracer` written: by a thread that it starts when it is first woken, or on a
/// manual node by the thread that wakes it.
pub(super) fn tracer_waker(tracer: Arc<Tracer>, hook: Option<ThreadHook>, is_manual: bool) -> Waker {
    if is_manual {
        Waker::from(Arc::new(TraceAfterTurn(Waker::from(Arc::new(TraceHere(tracer))))))
    } else {
        Waker::from(Arc::new(TraceOnThread { tracer, hook, has_started: AtomicBool::new(false) }))
    }
}

struct TraceOnThread {
    tracer: Arc<Tracer>,
    hook: Option<ThreadHook>,
    has_started: AtomicBool,
}

impl Wake for TraceOnThread {
    fn wake(self: Arc<Self>) {
        let tracer = Arc::clone(&self.tracer);
        if !self.has_started.swap(true, Relaxed)
            && spawn(self.hook.clone(), "fanfare-tracing", move || tracer.run()).is_err()
        {
            // The next line tries again.
            self.has_started.store(false, Relaxed);
        }
    }
}

struct TraceAfterTurn(Waker);

impl Wake for TraceAfterTurn {
    fn wake(self: Arc<Self>) {
        foreign::wake(self.0.clone());
    }
}

struct TraceHere(Arc<Tracer>);

impl Wake for TraceHere {
    fn wake(self: Arc<Self>) {
        self.0.write_waiting();
    }
}
