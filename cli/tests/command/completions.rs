//! Shell completions.

use fanfare_test_process::{Process, command};

use crate::Domain;

#[test]
fn bash_completes_subcommands_and_their_flags() {
    let script = Domain::new().run("completions bash", "").exits(0).out.join("\n");
    for (words, expected) in [("fanfare exp", "export"), ("fanfare log record --when", "--when-full")] {
        let last = words.split(' ').count() - 1;
        let call = r#"_fanfare fanfare "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let input = format!("{script}\nCOMP_WORDS=({words}); COMP_CWORD={last}; {call}\n");
        assert_eq!(Process::start(&mut command("bash")).feed(&input).finish().exits(0).out, [expected]);
    }
}

#[test]
fn each_shell_has_a_script_and_an_unknown_one_is_refused_with_the_choices() {
    let domain = Domain::new();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = domain.run(&format!("completions {shell}"), "").exits(0).out;
        assert!(script.iter().any(|line| line.contains("wait-for")), "{shell}");
    }
    domain.run("completions tcsh", "").exits(2).says("tcsh").says("zsh");
}
