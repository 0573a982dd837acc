//! `fanfare doctor`: prints what is wrong with the host and its network, and what mends it.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use fanfare::Node;
use fanfare::doctor::{Finding, Verdict};

use crate::args::Network;
use crate::exit::Failure;
use crate::table::shown;

#[derive(Debug, Args)]
pub struct Doctor {
    /// Print one JSON object for each finding
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Doctor, network: &Network) -> Result<ExitCode, Failure> {
    let findings = network.apply(Node::builder()).diagnose()?;
    let out = &mut io::stdout().lock();
    let printed = if args.json { print_json(out, &findings) } else { print(out, &findings) };
    match findings.iter().filter(|finding| finding.verdict == Verdict::Broken).count() {
        0 => printed.map(|()| ExitCode::SUCCESS).map_err(Failure::output),
        broken => Err(Failure::failed(format_args!("{broken} of {} checks failed", findings.len()))),
    }
}

fn print_json(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    findings.iter().try_for_each(|finding| writeln!(out, "{}", serde_json::to_string(finding)?))
}

fn print(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    for section in findings.chunk_by(|one, next| one.peer == next.peer) {
        match section[0].peer {
            None => writeln!(out, "this host")?,
            Some(peer) => writeln!(out, "the node at {peer}")?,
        }
        for Finding { check, verdict, detail, remedy, .. } in section {
            writeln!(out, "  {verdict:<8} {check:<13} {}", shown(detail))?;
            if let Some(remedy) = remedy {
                writeln!(out, "  {:<8} {:<13} {}", "", "to mend it:", shown(remedy))?;
            }
        }
    }
    Ok(())
}
