//! `seeds` plays random runs. The other modules script one fault at a time.

mod seeds;
