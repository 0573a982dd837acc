//! Forwarding events between networks: domains, or the interfaces of one domain.
//!
//! A [`Relay`] has a node in each network, and [`Route`]s between them. A bridge over another transport is
//! built from [`leave`], [`leave_loss`] and [`network_id`].
//!
//! ```no_run
//! use fanfare::Node;
//! use fanfare::relay::{Relay, Route};
//!
//! # fn main() -> Result<(), fanfare::Error> {
//! let relay = Relay::builder()
//!     .network(Node::builder().domain("plant"))
//!     .network(Node::builder().domain("office"))
//!     .route(Route::new("plant", "office", "alarm.#").filter("level >= 3"))
//!     .open()?;
//! println!("{:?}", relay.stop());
//! # Ok(())
//! # }
//! ```

// `steering` follows each route's `wants`, and hands a consumer to the route's `ferry`, which sends on `lanes`.
mod bell;
mod builder;
mod crossing;
mod ferry;
mod file;
mod lanes;
mod route;
mod running;
mod stats;
mod steering;
mod subjects;
mod wants;

pub use builder::RelayBuilder;
pub use crossing::{leave, leave_loss, network_id};
pub use route::Route;
pub use running::Relay;
pub use stats::RelayStats;
