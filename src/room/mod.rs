//! The waiting room: places, the draw, and paced admission.
//!
//! A room is a log in MySQL that every replica replays into memory. So a place is durable before its ticket is given,
//! Redis holds nothing that could be lost, and a poll is answered without a store. What that gives up is memory, about
//! 35 bytes a person on each replica, and joining while MySQL is down.

mod admission;
mod entry;
mod line;
mod lines;
mod log;
mod pace;
mod rooms;
mod shuffle;
#[cfg(test)]
mod tests;
mod ticket;
mod visit;

pub use log::Room;
pub use rooms::Rooms;
pub use visit::Visit;
