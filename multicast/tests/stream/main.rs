//! One sender and its receivers, under a virtual clock and on a network that a seed makes faulty.

mod member;
mod network;
mod world;

mod batching;
mod congestion;
mod copies;
mod delivery;
mod flow;
mod hostile;
mod membership;
mod pacing;
mod repair;
