//! `fanfare relay`: forwards events between networks until it is told to stop.

use std::process::ExitCode;
use std::thread;

use clap::Args;
use fanfare::relay::RelayStats;

use crate::args::Network;
use crate::exit::Failure;
use crate::notices::{self, say};
use crate::signals::{GLANCE, Stop};

#[derive(Debug, Args)]
#[command(
    after_help = "The file of --config names the relay's networks, each with its own settings, and its routes."
)]
pub struct Relay {
    /// End standard error with one JSON line of counters
    #[arg(long)]
    stats: bool,
}

pub fn run(args: &Relay, network: &Network) -> Result<ExitCode, Failure> {
    let flags = [
        ("--interface", network.interface.is_some()),
        ("--domain", network.domain.is_some()),
        ("--peer", !network.peers.is_empty()),
        ("--key-file", network.key_file.is_some()),
    ];
    if let Some((flag, _)) = flags.into_iter().find(|(_, is_given)| *is_given) {
        return Err(Failure::invalid(format_args!(
            "{flag} does not apply to a relay; set it for each [[network]] in the file of --config"
        )));
    }
    let missing = || Failure::invalid("a relay needs --config FILE, with its networks and routes");
    let (config, stop) = (network.config.as_ref().ok_or_else(missing)?, Stop::on_signals()?);
    let relay = fanfare::relay::Relay::builder().config(config).open()?;
    let printers = relay.nodes().map(notices::print).collect::<Result<Vec<_>, _>>()?;
    say(format_args!("listening to {} networks", printers.len()));
    while !stop.requested() {
        thread::sleep(GLANCE);
    }
    let stats = relay.stop();
    // If one panicked, the panic has been printed.
    printers.into_iter().for_each(|printer| _ = printer.join());
    let code = judge(&stats).map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS);
    if args.stats {
        say(serde_json::to_string(&stats).expect("counters are named numbers"));
    }
    Ok(code)
}

fn judge(&RelayStats { lost, invalid, vanished, unfinished, .. }: &RelayStats) -> Result<(), Failure> {
    let faults = [
        (lost > 0).then(|| format!("lost {lost} events")),
        (invalid > 0).then(|| format!("could not read {invalid} events")),
        (vanished > 0).then(|| format!("{vanished} suppliers vanished")),
        (unfinished > 0).then(|| format!("{unfinished} consumers may lack events")),
    ];
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    if faults.is_empty() { Ok(()) } else { Err(Failure::incomplete(faults.join("; "))) }
}
