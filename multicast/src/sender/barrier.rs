//! A memory barrier between two threads, of which the one that passes it rarely bears the whole cost.
//!
//! Each thread stores one value and then loads the other's. With the barrier in between, at least one sees the other's
//! store. A fence on both sides does that, and would slow every append. On Linux the rare side instead has the kernel
//! put a fence into every running thread of the process (`membarrier`), so the frequent side only needs the compiler
//! to keep its order. Where the kernel does not offer that, both sides use a fence.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{compiler_fence, fence};

#[derive(Debug, Clone, Copy)]
pub(super) struct Barrier {
    is_kernel_assisted: bool,
}

impl Default for Barrier {
    fn default() -> Self {
        static IS_OFFERED: OnceLock<bool> = OnceLock::new();
        Self { is_kernel_assisted: *IS_OFFERED.get_or_init(kernel::is_offered) }
    }
}

impl Barrier {
    #[inline]
    pub fn pass_often(self) {
        if self.is_kernel_assisted { compiler_fence(SeqCst) } else { fence(SeqCst) }
    }

    pub fn pass_rarely(self) {
        fence(SeqCst);
        if self.is_kernel_assisted {
            kernel::fence_all_threads();
        }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod kernel {
    use rustix::thread::{MembarrierCommand, MembarrierQuery, membarrier, membarrier_query};

    pub fn is_offered() -> bool {
        membarrier_query().contains(MembarrierQuery::PRIVATE_EXPEDITED)
    }

    pub fn fence_all_threads() {
        // Registering again does nothing. The kernel has offered both commands, so they fail only for lack of memory.
        let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited)
            .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited))
            .or_else(|_| membarrier(MembarrierCommand::Global));
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod kernel {
    pub fn is_offered() -> bool {
        false
    }

    pub fn fence_all_threads() {}
}
