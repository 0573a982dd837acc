//! The sorter's tests: its rules by example, and seeded comparisons with a naive model.

mod model;
mod properties;
mod rules;
