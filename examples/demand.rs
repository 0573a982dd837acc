//! A costly feed that runs only while somebody wants it.

use std::time::Duration;

use fanfare::Node;
use fanfare::directory::Change;

#[fanfare::interface]
trait Radar {
    fn sweep(&mut self, number: u32);
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Waits for a consumer, and then supplies events until no consumer is left.
fn feed(node: &Node) -> Result<(), Failure> {
    let mut directory = node.directory("radar")?;
    while !matches!(directory.recv_timeout(TIMEOUT)?, Change::Demanded(_)) {}
    println!("radar: on");
    let mut radar: RadarSupplier = node.supplier("radar").open()?;
    let mut number = 0;
    while !directory.demands().is_empty() {
        radar.sweep(number)?;
        number += 1;
    }
    println!("radar: off");
    Ok(())
}

fn main() -> Result<(), Failure> {
    let settings = Node::builder().domain(format!("demand-{}", std::process::id()));
    let (station, tower) = (settings.clone().open()?, settings.open()?);
    let feed = std::thread::spawn(move || feed(&station));

    let mut screen: RadarConsumer = tower.consumer("radar").capacity(10).open()?;
    for _ in 0..3 {
        println!("screen: {:?}", screen.recv_timeout(TIMEOUT)?.event());
    }
    drop(screen);
    feed.join().expect("the feed does not panic")
}
