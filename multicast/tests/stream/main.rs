//! One sender and its receivers, under a virtual clock and on a network that a seed makes faulty.
//!
//! `network`, `receiving_node` and `world` are the harness. The other modules are the tests.

mod network;
mod receiving_node;
mod world;

mod batching;
mod congestion;
mod copies;
mod delivery;
mod flow;
mod hostile;
mod joining;
mod pacing;
mod repair;
