//! One burst, and what each of several consumers that were too busy to read it has afterwards.

use std::time::Duration;

use fanfare::{ConsumerOptions, Discard, Node, Order};

#[fanfare::interface]
trait Plant {
    fn reading(&mut self, #[key] sensor: &str, value: u32);
    #[event(priority = 100)]
    fn alarm(&mut self, text: &str);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Node::builder().domain(format!("policies-{}", std::process::id())).open()?;
    let small = ConsumerOptions::default().capacity(3);
    let open = |options: ConsumerOptions| node.consumer("plant").options(&options).open::<PlantConsumer>();
    let consumers = [
        ("the latest", open(small.clone().discard(Discard::Oldest))?),
        ("the first", open(small.clone().discard(Discard::Newest))?),
        ("a pager", open(small.discard(Discard::LowestPriority).order(Order::Priority))?),
        ("a screen", open(ConsumerOptions::default().conflate())?),
    ];

    let mut plant: PlantSupplier = node.supplier("plant").open()?;
    for value in 0..500 {
        plant.reading("boiler", value)?;
        plant.reading("pump", value)?;
        if value == 250 {
            plant.alarm("pressure high")?;
        }
    }
    plant.close()?;

    for (name, consumer) in consumers {
        let mut batches = consumer.batches(10, Duration::ZERO);
        let (batch, stats) = (batches.recv()?, batches.stats());
        println!("{name}: discarded {}, conflated {}", stats.discarded, stats.conflated);
        batch.iter().for_each(|received| println!("    {:?}", received.event()));
    }
    Ok(())
}
