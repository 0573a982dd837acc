//! The child of a fork, with its parent's log, recorder and durable consumer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fanfare_log::ErrorKind;

use crate::support::*;

/// A child keeps the files of all other tests locked, so this test runs itself again in a process of its own.
#[test]
#[allow(unsafe_code)]
fn inherited_handles_fail_and_drop_without_effect() {
    if std::env::var_os("FANFARE_TEST_CHILD").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let ended = alone.arg("fork::").env("FANFARE_TEST_CHILD", "1").output().unwrap();
        let said = String::from_utf8_lossy(&ended.stdout);
        return assert!(ended.status.success() && said.contains("1 passed"), "{said}");
    }
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    fixture.publish(0..10);
    let mut consumer = open(durable(&fixture));
    let delivery = next(&mut consumer);
    let own_log = fanfare_log::Log::open(fixture.log.path()).unwrap();
    let mut status = 0;
    // SAFETY: the child never returns into the test harness, and an alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(LONG.as_secs() as u32);
            let work = || {
                let errors = [
                    consumer.recv().err(),
                    own_log.flush().err(),
                    fixture.write(0..1, 0).err(),
                    recorder.stop().err(),
                ];
                assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::Forked; 4]);
                drop((delivery, consumer, own_log));
            };
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child has failed or hung");
    delivery.ack();
    fixture.publish(10..20);
    assert_eq!(handle(&mut consumer, 19), all(1..20));
    recorder.stop().unwrap();
}
