//! `match`, and the flags that choose what `sub` prints.

use crate::Domain;

const INPUT: &str = "{\"n\": 1, \"at\": [5, 6]}\n{\"n\": 2}\n{\"n\": 3, \"at\": [7, 8]}\n";

#[test]
fn match_prints_what_matches_and_exits_like_grep() {
    let run = |line| Domain::new().run(line, INPUT);
    assert_eq!(
        run("match --filter at[1]>5").exits(0).out,
        [r#"{"n":1,"at":[5,6]}"#, r#"{"n":3,"at":[7,8]}"#]
    );
    assert_eq!(run("match --etcl $n==2").exits(0).out, [r#"{"n":2}"#]);
    assert!(run("match --filter n>3").exits(1).out.is_empty());
    run("match --filter n>").exits(2).says("--filter: column 3");
    run("match --filter n>0 absent.json").exits(2).says("absent.json");
    run("match").exits(2).says("--filter");
}

#[test]
fn match_reads_whole_events_with_envelope() {
    let input = "{\"type\":\"a\",\"priority\":4}\n{\"type\":\"b\",\"priority\":4}";
    let matched = Domain::new().run("match --envelope --filter $type='b' --etcl $priority==4", input);
    assert_eq!(matched.exits(0).out, [r#"{"type":"b","priority":4}"#]);
}

#[test]
fn sub_selects_parts_of_the_events_that_pass_its_filter_and_pub_sends_no_others() {
    let domain = Domain::new();
    let sub = domain
        .start("sub x --filter n>1 --select at[0],n --count 2 --order priority --conflate n")
        .listening();
    assert_eq!(domain.run("pub x --wait-for 1 --stats", INPUT).exits(0).counter("withheld"), 1);
    assert_eq!(sub.wait().exits(0).out, [r#"{"at[0]":null,"n":2}"#, r#"{"at[0]":7,"n":3}"#]);
}

#[test]
fn a_bad_filter_path_or_policy_is_bad_usage() {
    for (flag, cause) in [
        ("--etcl $n=1", "`==`"),
        ("--select a..b", "column 3"),
        ("--conflate [", "column 1"),
        ("--discard all", "oldest"),
    ] {
        Domain::new().run(&format!("sub x {flag}"), "").exits(2).says(cause);
    }
}
