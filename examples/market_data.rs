//! A market-data feed under tokio. One consumer keeps exact order books, and a slow screen shows only the
//! newest trade of each symbol.

use std::collections::BTreeMap;
use std::time::Duration;

use fanfare::Node;
use futures_lite::StreamExt;
use tokio::task::spawn_blocking;

type Error = Box<dyn std::error::Error + Send + Sync>;

const SYMBOLS: [&str; 3] = ["ACME", "BOLT", "CRUX"];
const TICKS: u32 = 6_000;

#[fanfare::data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Bid,
    Ask,
}

#[fanfare::interface]
trait Market {
    /// Adds `change` to the size at one price. A book is right only if it gets every delta.
    fn delta(&mut self, symbol: &str, side: Side, cents: u32, change: i64);
    /// The key lets a conflating consumer keep one trade for each symbol.
    fn trade(&mut self, #[key] symbol: &str, cents: u32);
}

#[derive(Debug, Default, PartialEq)]
struct Books {
    levels: BTreeMap<(String, Side, u32), i64>,
    last_trades: BTreeMap<String, u32>,
}

impl Market for Books {
    fn delta(&mut self, symbol: &str, side: Side, cents: u32, change: i64) {
        *self.levels.entry((symbol.to_owned(), side, cents)).or_default() += change;
    }

    fn trade(&mut self, symbol: &str, cents: u32) {
        self.last_trades.insert(symbol.to_owned(), cents);
    }
}

/// Sends the day's events, and returns the books that they add up to.
async fn feed(mut market: MarketSupplier) -> Result<Books, Error> {
    let mut books = Books::default();
    for tick in 0..TICKS {
        let symbol = SYMBOLS[tick as usize % SYMBOLS.len()];
        let (side, cents) =
            if tick % 2 == 0 { (Side::Bid, 9_999 - tick % 7) } else { (Side::Ask, 10_001 + tick % 7) };
        let change = i64::from(tick % 11) + 1;
        market.asynchronous().delta(symbol, side, cents, change).await?;
        books.delta(symbol, side, cents, change);
        if tick % 5 == 0 {
            market.asynchronous().trade(symbol, cents).await?;
            books.trade(symbol, cents);
        }
    }
    // This waits until the consumers' nodes have every event.
    market.close_async().await?;
    Ok(books)
}

async fn keep_books(mut consumer: MarketConsumer) -> Books {
    let mut books = Books::default();
    while let Some(received) = consumer.next().await {
        assert_eq!(received.meta().missed(), 0, "a gap would make the books wrong");
        received.dispatch(&mut books);
    }
    books
}

/// Returns the prices that end up on the screen, and how often it was drawn.
async fn screen(mut consumer: MarketConsumer) -> (BTreeMap<String, u32>, u32) {
    let (mut prices, mut draws) = (BTreeMap::new(), 0);
    while let Some(received) = consumer.next().await {
        if let MarketEvent::Trade { symbol, cents } = received.event() {
            tokio::time::sleep(Duration::from_millis(10)).await; // Drawing is slow.
            prices.insert(symbol.to_owned(), cents);
            draws += 1;
        }
    }
    (prices, draws)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let node = Node::from_env()?;
    // Opening a consumer blocks for a moment, so it runs off the executor.
    let opener = node.clone();
    let (exact, conflated) = spawn_blocking(move || -> Result<_, Error> {
        // When this queue is full the feed waits, and nothing is dropped.
        let exact = opener.consumer("market.*").capacity(1_000).open()?;
        let conflated = opener.consumer("market.*").filter("$type = 'trade'").conflate().open()?;
        Ok((exact, conflated))
    })
    .await??;
    let books = tokio::spawn(keep_books(exact));
    let screen = tokio::spawn(screen(conflated));

    // By default a consumer that stalls for 2 s is left behind. Exact books must be waited for.
    let market = node.supplier("market.nyse").stall_timeout(Duration::MAX).open()?;
    let sent = tokio::spawn(feed(market)).await??;

    // A stream outlives its suppliers. Shutting down ends each one after the events in its queue.
    spawn_blocking(move || node.shutdown()).await?;
    let (books, (prices, draws)) = (books.await?, screen.await?);

    assert_eq!(books, sent);
    assert_eq!(prices, sent.last_trades);
    assert!(draws < TICKS / 5, "the screen skips trades that are out of date");
    println!("{} price levels are exact", books.levels.len());
    println!("the screen drew {draws} of {} trades, and ends on {prices:?}", TICKS / 5);
    Ok(())
}
