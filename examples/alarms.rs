//! Alarms with priorities. A console shows the most urgent first, a recorder stores them all, and a durable
//! pager gets every serious one, although it is down for a while and one page fails.

use std::time::Duration;

use fanfare::{EventOptions, Node, Order};
use fanfare_log::{Durable, Log};

type Error = Box<dyn std::error::Error>;

const TIMEOUT: Duration = Duration::from_secs(5);
const NOTICE: i16 = 1;
const MAJOR: i16 = 50;
const CRITICAL: i16 = 100;

#[fanfare::interface]
trait Alarms {
    fn raised(&mut self, id: u32, text: &str);
}

/// Raises an alarm, and waits until the recorder has it on disk.
fn raise(alarms: &mut AlarmsSupplier, priority: i16, id: u32, text: &str) -> Result<(), Error> {
    alarms.with(EventOptions::new().with_priority(priority)).raised(id, text)?;
    alarms.sync(TIMEOUT)?;
    Ok(())
}

/// A paging service that can be busy.
#[derive(Default)]
struct Gateway {
    busy: bool,
    paged: Vec<u32>,
}

impl Gateway {
    fn page(&mut self, id: u32, text: &str) -> Result<(), &'static str> {
        if std::mem::take(&mut self.busy) {
            return Err("the gateway is busy");
        }
        println!("paged {id}: {text}");
        self.paged.push(id);
        Ok(())
    }
}

/// Runs the pager until the gateway has sent `total` pages.
fn run_pager(node: &Node, gateway: &mut Gateway, total: usize) -> Result<(), Error> {
    let mut pager = Durable::new(node, "pager", "alarms.#")
        .filter(format!("$priority >= {MAJOR}"))
        .attempts(20) // After about a minute an alarm becomes a dead letter, so that later ones get through.
        .on_loss(|gap| panic!("{gap}"))
        .open::<AlarmsConsumer>()?;
    while gateway.paged.len() < total {
        let delivery = pager.recv_timeout(TIMEOUT)?.ok_or("no alarm came")?;
        let AlarmsEvent::Raised { id, text } = delivery.event();
        match gateway.page(id, text) {
            Ok(()) => delivery.ack(),
            Err(reason) => delivery.fail(reason),
        }
    }
    // Once the recorder has confirmed them, these alarms never come again.
    pager.flush(TIMEOUT)?;
    Ok(())
}

fn main() -> Result<(), Error> {
    let directory = tempfile::tempdir()?;
    let node = Node::from_env()?;
    let log = Log::open_or_create(directory.path().join("alarms.db"))?;
    let recorder = log.record(&node, "alarms.#").start()?;
    let mut console: AlarmsConsumer = node.consumer("alarms.#").order(Order::Priority).open()?;
    let mut alarms: AlarmsSupplier = node.supplier("alarms.plant").persistent(1).open()?;
    let mut gateway = Gateway::default();

    raise(&mut alarms, NOTICE, 1, "a door is open")?;
    raise(&mut alarms, MAJOR, 2, "the pump is hot")?;
    run_pager(&node, &mut gateway, 1)?;

    // The pager is down. The log keeps its position under its name.
    raise(&mut alarms, MAJOR, 3, "the pump has stopped")?;
    raise(&mut alarms, NOTICE, 4, "a filter is due")?;
    raise(&mut alarms, CRITICAL, 5, "the boiler is over pressure")?;
    alarms.close()?;

    // The pager returns, and its first page fails. A durable consumer gets log order, whatever the
    // priorities.
    gateway.busy = true;
    run_pager(&node, &mut gateway, 3)?;
    assert_eq!(gateway.paged, [2, 3, 5]);
    assert!(!gateway.busy, "one page failed, and was tried again");

    // The console has read nothing yet, so its whole queue comes out by priority.
    let mut shown = Vec::new();
    for _ in 0..5 {
        let alarm = console.recv_timeout(TIMEOUT)?;
        let AlarmsEvent::Raised { id, .. } = alarm.event();
        shown.push(id);
    }
    println!("the console showed {shown:?}");
    assert_eq!(shown, [5, 2, 3, 1, 4]);

    recorder.stop()?;
    assert_eq!(log.query().records()?.count(), 5);
    assert_eq!(log.dead_letters("pager")?.count(), 0);
    Ok(())
}
