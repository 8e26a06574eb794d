//! Stories of the protocol's rules, told in bytes on one side and broker calls on the other.

mod closing;
mod consuming;
mod fixture;
mod hostile;
mod prefetch;
mod publishing;
