//! How long a supplier of the command waits for its consumers.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fanfare::supplier::SupplierBuilder;
use fanfare::{CloseError, CloseReport, StructuredSupplier};

use crate::exit::Failure;
use crate::signals::{STOP_CHECK_INTERVAL, Stop};

/// For how long a close still waits after a signal.
const CLOSE_GRACE: Duration = Duration::from_secs(6);

/// Has a supplier whose source can wait do so for every consumer that is alive, however long that pauses.
pub fn wait_for_everybody(builder: SupplierBuilder) -> SupplierBuilder {
    builder.stall_timeout(Duration::MAX).close_timeout(Duration::MAX)
}

/// Closes a supplier that [waits for everybody](wait_for_everybody). After a signal the wait is cut short, and that ends the
/// process, because the node would go on waiting as it shuts down.
pub fn close(supplier: StructuredSupplier, stop: &Stop) -> Result<Result<CloseReport, CloseError>, Failure> {
    let (sender, closed) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(supplier.close()).is_ok()).map_err(Failure::thread)?;
    let stop = stop.after(CLOSE_GRACE);
    while !stop.requested() {
        match closed.recv_timeout(STOP_CHECK_INTERVAL) {
            Ok(closed) => return Ok(closed),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Failure::failed("the close has panicked")),
        }
    }
    let failure = Failure::incomplete("stopped while a consumer had not taken all that was sent");
    failure.report();
    std::process::exit(failure.code().into())
}
