//! Keys that would be exposed or left out by accident.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

use fanfare_test_process::Process;

use crate::Domain;

#[test]
fn only_its_owner_can_read_a_file_that_keygen_writes() {
    let domain = Domain::new();
    let path = domain.file("");
    std::fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    Process::start(domain.command("keygen").stdout(File::create(&path).unwrap())).finish().exits(0);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_empty_variable_does_not_turn_encryption_off() {
    for variable in ["FANFARE_KEY_FILE", "FANFARE_CONFIG"] {
        let ended = Process::start(Domain::new().command("pub x").env(variable, "")).finish();
        ended.exits(2).says(&format!("{variable} is set and empty"));
    }
}

#[test]
#[cfg(feature = "nats")]
fn a_bridge_refuses_to_export_a_subject_that_has_its_own_key() {
    let [domain, own, subject] = [(); 3].map(|()| Domain::new());
    let (own, subject) = (own.file(&"1".repeat(64)), subject.file(&"2".repeat(64)));
    let config =
        domain.file(&format!("key_file = {own:?}\n[[subject]]\npattern = 'pay.#'\nkey_file = {subject:?}"));
    let line = format!("bridge nats 127.0.0.1:1 --site a --export # --config {}", config.display());
    domain.run(&line, "").exits(2).says("pay.# has a key of its own").says("in NATS");
}
