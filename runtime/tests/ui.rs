//! Each declaration that cannot work gets one clear error. `TRYBUILD=overwrite` renews the snapshots.

#[test]
fn mistakes_are_reported_once_at_the_users_token() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
