//! A gauge that is redrawn at a steady pace, and a panel that shows two sensors together.

use std::time::Duration;

use fanfare::{Node, Received};

#[fanfare::interface]
trait Plant {
    fn reading(&mut self, #[key] sensor: &str, value: u32);
}

const TIMEOUT: Duration = Duration::from_secs(5);

fn value(received: &Received<PlantConsumer>) -> u32 {
    let PlantEvent::Reading { value, .. } = received.event();
    value
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("watching-{}", std::process::id())).open()?;
    let mut gauge: PlantConsumer = node
        .consumer("plant")
        .filter("sensor = 'boiler'")
        .min_interval(Duration::from_millis(50))
        .max_interval(Duration::from_millis(200))
        .open()?;
    let mut panel = node.consumer("plant").open::<PlantConsumer>()?.watch(["boiler", "pump"]);

    let mut plant: PlantSupplier = node.supplier("plant").open()?;
    for (sensor, value) in [("boiler", 90), ("pump", 3), ("fan", 1200), ("boiler", 91), ("boiler", 92)] {
        plant.reading(sensor, value)?;
    }

    for _ in 0..4 {
        let values: Vec<_> =
            panel.recv_timeout(TIMEOUT)?.iter().map(|last| last.as_ref().map(value)).collect();
        println!("panel: {values:?}");
    }
    // 92 replaces 91 within one interval, and is then repeated because no newer value follows.
    loop {
        let received = gauge.recv_timeout(TIMEOUT)?;
        if received.meta().is_refresh() {
            println!("gauge: still {}", value(&received));
            return Ok(());
        }
        println!("gauge: {}", value(&received));
    }
}
