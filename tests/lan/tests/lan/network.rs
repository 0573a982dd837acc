//! Runs a test again inside `scripts/lan`, and starts programs on that LAN's hosts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use fanfare_test_process::{Process, command};
use serde_json::Value;

/// The variable with the path of the `fanfare` command. It is set only for the run of a test inside the LAN.
const INSIDE: &str = "FANFARE_TEST_COMMAND";

/// Starts programs on the hosts of a private LAN. Only [`on_lan`] makes one, so a test that has one is inside
/// the LAN.
pub struct Lan {
    fanfare: OsString,
}

/// Runs `test` on a LAN that `scripts/lan` builds from `options`.
///
/// This call must be the whole of a test, because it starts the same test again in a new process inside the
/// LAN.
pub fn on_lan(options: &str, test: impl FnOnce(&Lan)) {
    if let (Some(fanfare), Some(_)) = (env::var_os(INSIDE), env::var_os("LAN_HOSTS")) {
        return test(&Lan { fanfare });
    }
    let thread = std::thread::current();
    let name = thread.name().expect("a test's thread has the test's name");
    let mut again = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/lan"));
    again.args(options.split(' ')).arg("--").arg(env::current_exe().unwrap());
    again.args(["--ignored", "--exact", "--nocapture", name]).env(INSIDE, build_command());
    let output = again.output().expect("scripts/lan runs");
    let report = String::from_utf8_lossy(&output.stdout);
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

/// Builds the `fanfare` command, and returns its path. Cargo builds no other package's program for a test by
/// itself.
fn build_command() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    // As a dependency of its own tests, the command has the same features as in the workspace's tests, and so
    // is usually built already.
    cargo.args(["build", "--offline", "--workspace", "--test", "command", "--message-format", "json"]);
    // The build script of the crate ring watches the variables that Cargo has set for this test. Left in
    // place, they would cause a rebuild of ring and of everything that uses it.
    let is_ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_ours)) {
        cargo.env_remove(name);
    }
    let output = cargo.args((!cfg!(debug_assertions)).then_some("--release")).output().expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let path = messages.find_map(|message| {
        message.ok()?["executable"].as_str().filter(|path| path.ends_with("/fanfare")).map(str::to_owned)
    });
    path.expect("cargo names the program that it built")
}

impl Lan {
    /// `fanfare` on host number `host`, with the arguments in `line`, which are split at spaces.
    pub fn fanfare(&self, host: usize, line: &str) -> Command {
        on_host(host, &self.fanfare, line)
    }

    /// Starts the typed peer on host number `host`, with the arguments in `line` and a config file.
    pub fn peer(&self, host: usize, line: &str, config: &Path) -> Process {
        Process::start(
            on_host(host, env!("CARGO_BIN_EXE_lan-peer").as_ref(), line).env("FANFARE_CONFIG", config),
        )
    }

    /// `fanfare` on host number `host`, as a user without privileges who names no interface.
    pub fn unprivileged(&self, host: usize, line: &str) -> Command {
        let mut command = on_host(host, "unshare".as_ref(), "--user");
        command.arg(&self.fanfare).args(line.split(' ')).env_remove("FANFARE_INTERFACE");
        command
    }

    /// Runs `ip` beside the switch, to change the LAN.
    #[track_caller]
    pub fn ip(&self, line: &str) {
        Process::start(command("ip").args(line.split(' '))).finish().exits(0);
    }

    /// Makes a host drop the packets that `rule` matches.
    pub fn drop_input(&self, host: usize, rule: &str) {
        let chain = format!("chain in {{ type filter hook input priority 0; {rule} drop; }}");
        self.shell(&format!("ip netns exec h{host} nft 'table inet path {{ {chain}; }}'"));
    }

    /// Removes the rule that [`drop_input`](Self::drop_input) has given a host.
    pub fn mend(&self, host: usize) {
        self.shell(&format!("ip netns exec h{host} nft delete table inet path"));
    }

    /// Writes a new key to a scratch file, and returns its path.
    pub fn key(&self, name: &str) -> String {
        self.file(name, &fanfare::Key::generate().expose()).display().to_string()
    }

    /// Writes a scratch file.
    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::write(&path, text).unwrap();
        path
    }
}

/// `program` on host number `host`, with the arguments in `line`, which are split at spaces.
pub fn on_host(host: usize, program: &OsStr, line: &str) -> Command {
    let mut command = command("ip");
    command.args(["netns", "exec", &format!("h{host}")]).arg(program).args(line.split(' '));
    command.env("FANFARE_INTERFACE", format!("10.77.0.{host}"));
    command
}
