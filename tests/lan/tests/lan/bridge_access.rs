//! `fanfare bridge nats` with TLS and credentials. These tests also need `nats-server` and `openssl`.

use data_encoding::BASE64URL_NOPAD;
use fanfare_test_process::{Ended, Process, Signal, command};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::bridge_sites::{EAST, Sites, WEST, on_sites};

/// Every secret starts with this.
const SECRET: &str = "hunter";

/// Makes `NAME.pem` and `NAME.key`.
fn certificate(sites: &Sites<'_>, name: &str, flags: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {flags}"
    );
    Process::start(command("openssl").args(line.split_whitespace()).current_dir(&sites.folder))
        .finish()
        .exits(0);
}

/// One event crosses between two bridges that have these flags and variables.
fn cross(sites: &Sites<'_>, flags: &str, variables: &[(&str, &str)]) {
    let bridges = [(EAST, "--export"), (WEST, "--import")].map(|(site, way)| {
        let mut bridge = sites.bridge_command(site, &format!("{way} x {flags}"));
        Process::start(bridge.envs(variables.iter().copied())).listening()
    });
    let sub = sites.sub(WEST, "x --fields --count 1");
    sites.publish(EAST, "x", r#"{"n":1}"#);
    assert_eq!(sub.wait().exits(0).out, [r#"{"n":1}"#]);
    for bridge in bridges {
        assert!(!bridge.signal(Signal::TERM).wait().exits(0).err.concat().contains(SECRET));
    }
}

/// How a bridge ends that cannot get in.
fn refused(sites: &Sites<'_>, flags: &str, variables: &[(&str, &str)]) -> Ended {
    let mut bridge = sites.bridge_command(EAST, &format!("--export x {flags}"));
    let ended = Process::start(bridge.envs(variables.iter().copied())).wait();
    assert!(!ended.err.concat().contains(SECRET), "{:?}", ended.err);
    ended
}

#[test]
#[ignore = "needs a private LAN"]
fn events_cross_with_mutual_tls_and_a_password_and_each_wrong_part_is_named() {
    on_sites(|sites| {
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        certificate(sites, "ca", "");
        certificate(sites, "stranger", "");
        certificate(sites, "server", &format!("{signed} -addext subjectAltName=IP:10.78.2.1,IP:10.78.3.1"));
        certificate(sites, "client", signed);
        let server = sites.server(
            "tls { cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true, timeout: 60 }
             authorization { user: bridge, password: hunter2, timeout: 60 }",
        );
        let tls = "--tls-ca ca.pem --tls-cert client.pem --tls-key client.key";
        let user = |password| [("FANFARE_NATS_USER", "bridge"), ("FANFARE_NATS_PASSWORD", password)];
        cross(sites, tls, &user("hunter2"));

        refused(sites, tls, &user("hunter3")).exits(1).says("refused the credentials");
        refused(sites, tls, &user("hunter2")[1..]).exits(2).says("FANFARE_NATS_USER with");
        refused(sites, &tls.replace("ca.pem", "stranger.pem"), &user("hunter2"))
            .exits(1)
            .says("UnknownIssuer");
        refused(sites, "--tls-ca ca.pem", &user("hunter2")).exits(1).says("cannot connect to NATS");
        refused(sites, "--tls-ca ca.key", &[])
            .exits(2)
            .says("--tls-ca: cannot use ca.key: it holds no certificate");
        server.signal(Signal::TERM).wait();

        // A bridge that was told to use TLS does not send its token in the clear.
        let (_server, token) =
            (sites.server("authorization { token: hunter4 }"), [("FANFARE_NATS_TOKEN", "hunter4")]);
        refused(sites, tls, &token).exits(1).says("TLS");
        cross(sites, "--prefix p", &token);
    });
}

/// A JWT about `subject`, as NATS's tools issue it.
fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let encode = |value: Value| BASE64URL_NOPAD.encode(value.to_string().as_bytes());
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let text = format!("{}.{}", encode(json!({"typ": "JWT", "alg": "ed25519-nkey"})), encode(claims));
    format!("{text}.{}", BASE64URL_NOPAD.encode(&issuer.sign(text.as_bytes()).unwrap()))
}

#[test]
#[ignore = "needs a private LAN"]
fn events_cross_with_a_credentials_file_and_a_wrong_one_is_refused_without_showing_it() {
    on_sites(|sites| {
        let (operator, account, user) =
            (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
        let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true});
        sites.write("operator.jwt", &jwt(&operator, &operator, json!({"type": "operator", "version": 2})));
        let _server = sites.server(&format!(
            "operator: operator.jwt\nresolver: MEMORY\nresolver_preload {{ {}: {:?} }}",
            account.public_key(),
            jwt(&operator, &account, json!({"type": "account", "version": 2, "limits": limits})),
        ));
        let claim = jwt(
            &account,
            &user,
            json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}),
        );
        let stranger = KeyPair::new_user().seed().unwrap();
        for (name, seed) in [("good", &*user.seed().unwrap()), ("wrong", &stranger), ("damaged", SECRET)] {
            let block = |title, text| format!("-----BEGIN {title}-----\n{text}\n------END {title}------");
            sites.write(
                name,
                &format!("{}\n\n{}", block("NATS USER JWT", &*claim), block("USER NKEY SEED", seed)),
            );
        }
        cross(sites, "--credentials good", &[]);
        let wrong = refused(sites, "--credentials wrong", &[]).exits(1).says("refused the credentials");
        assert!(!wrong.err.concat().contains(&stranger));
        refused(sites, "--credentials damaged", &[]).exits(2).says("does not hold a user's JWT and seed");
        refused(sites, "--credentials absent", &[]).exits(2).says("cannot use absent");
    });
}
