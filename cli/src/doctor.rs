//! `fanfare doctor`: prints what is wrong with the host and its network, and what mends it.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use fanfare::Node;
use fanfare::doctor::{Finding, Verdict};

use crate::args::Network;
use crate::exit::Failure;
use crate::table::escaped;

#[derive(Debug, Args)]
pub struct Doctor {
    /// Print one JSON object for each finding
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Doctor, network: &Network) -> Result<ExitCode, Failure> {
    let findings = network.apply(Node::builder()).diagnose()?;
    let out = &mut io::stdout().lock();
    let printed = if args.json { print_json(out, &findings) } else { print_text(out, &findings) };
    // A broken check decides the exit code even if the output could not be written.
    let broken = findings.iter().filter(|finding| finding.verdict == Verdict::Broken).count();
    if broken > 0 {
        return Err(Failure::failed(format_args!("{broken} of {} checks failed", findings.len())));
    }
    printed.map_err(Failure::output)?;
    Ok(ExitCode::SUCCESS)
}

fn print_json(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    for finding in findings {
        writeln!(out, "{}", serde_json::to_string(finding)?)?;
    }
    Ok(())
}

/// Prints the findings under one heading for this host, and one for each peer.
fn print_text(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    for section in findings.chunk_by(|one, next| one.peer == next.peer) {
        match section[0].peer {
            None => writeln!(out, "this host")?,
            Some(peer) => writeln!(out, "the node at {peer}")?,
        }
        for Finding { check, verdict, detail, remedy, .. } in section {
            writeln!(out, "  {verdict:<8} {check:<13} {}", escaped(detail))?;
            if let Some(remedy) = remedy {
                writeln!(out, "  {:<8} {:<13} {}", "", "to mend it:", escaped(remedy))?;
            }
        }
    }
    Ok(())
}
