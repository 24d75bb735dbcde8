//! Describes the admin routes for passes, the room and the blocklist.

use super::{Operation, sales::on_sale};
use crate::model::{Block, BlockBody, Code, IssuedPass, PassBody, RoomReport};

pub(super) const TAG: &str = "entrance";

pub fn issue_pass() -> Operation {
    on_sale(TAG, "issue_pass", "Issue a pass")
        .explain("For a sale whose `access` is `pass` or `room`, after the shop's own captcha or invitation check.")
        .body::<PassBody>()
        .answers::<IssuedPass>(201, "A pass that only this buyer can use, for one order.")
}

pub fn get_room() -> Operation {
    on_sale(TAG, "get_room", "Read the waiting room")
        .explain("For a sale whose `access` is `room`.")
        .answers::<RoomReport>(200, "The pace, and each item's line.")
}

pub fn list_blocks() -> Operation {
    Operation::new(TAG, "list_blocks", "List what is blocked").answers_in_pages::<Block>("The entries.")
}

pub fn get_block() -> Operation {
    Operation::new(TAG, "get_block", "Read a block").answers::<Block>(200, "The entry.").refuses(&[Code::BlockNotFound])
}

pub fn block() -> Operation {
    Operation::new(TAG, "block", "Block an address, a range or a buyer")
        .explain("It holds for every sale and replica.")
        .optional_body::<BlockBody>()
        .answers::<Block>(200, "The entry.")
}

pub fn unblock() -> Operation {
    Operation::new(TAG, "unblock", "Lift a block").answers_nothing(204, "There is no such entry any more.")
}
