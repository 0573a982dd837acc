//! Nodes, suppliers and consumers through the public API, on real loopback multicast.

mod admission;
mod asynchronous;
mod back_pressure;
mod delivery;
mod directory;
mod failures;
mod faults;
mod filters;
mod groups;
mod history;
mod keys;
mod kinds;
mod lifecycle;
mod loss;
mod manual;
mod options;
mod pacing;
mod policies;
mod pull;
mod receiving;
mod requests;
mod settings;
mod source;
mod staging;
mod subjects;
mod support;
