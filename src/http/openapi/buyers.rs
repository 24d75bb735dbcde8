//! Describes the public port, whose routes are a `match` and so are listed here.

use actix_web::http::Method;

use super::Operation;
use crate::model::{BuyerOrder, Code, JoinBody, PublicSale, PurchaseBody, RoomStatus};

pub(super) const TAG: &str = "buyers";

pub fn routes() -> [(Method, &'static str, Operation); 9] {
    [
        (Method::GET, "/v1/sales/{sale}", read_sale()),
        (Method::POST, "/v1/sales/{sale}/orders", buy()),
        (Method::GET, "/v1/sales/{sale}/orders", list_own_orders()),
        (Method::GET, "/v1/sales/{sale}/orders/{order}", get_own_order()),
        (Method::POST, "/v1/sales/{sale}/orders/{order}/cancel", cancel_own_order()),
        (Method::POST, "/v1/sales/{sale}/room", join_room()),
        (Method::GET, "/v1/sales/{sale}/room", ask_room()),
        (Method::GET, "/sales/{sale}", storefront()),
        (Method::GET, "/buy.js", buying_module()),
    ]
}

fn read_sale() -> Operation {
    let operation = Operation::new(TAG, "read_sale", "Read a sale")
        .explain(
            "It costs no store call, and may be cached for a second. An item is `held` when nothing is left but \
             unpaid orders have units that may come back.",
        )
        .answers::<PublicSale>(200, "The sale, with each item's availability.");
    cacheable(operation).for_anyone()
}

/// What a purchase takes and answers on either port, but for its body.
pub(super) fn purchase(operation: Operation) -> Operation {
    operation
        .idempotency_key()
        .takes("header", "Prefer", false, "`respond-async` asks for 202 as soon as Redis has the order.")
        .takes("header", "Purchase-Pass", false, "Needed where the sale's `access` is `pass` or `room`.")
        .answers::<BuyerOrder>(201, "The new order. MySQL has committed it.")
        .answers::<BuyerOrder>(200, "The order that this key made before, as it is now.")
        .answers::<BuyerOrder>(202, "The order is queued, and can still fail. Ask again.")
        .sends(&[200, 201, 202], "Location", true, "The order's path.")
        .sends(&[202], "Retry-After", true, "Seconds to wait before asking.")
        .refuses(&[Code::SaleNotFound, Code::ItemNotFound, Code::OrderFailed, Code::NotStarted, Code::Ended])
        .refuses(&[Code::Paused, Code::LimitReached, Code::SoldOut, Code::NotEnoughStock])
        .refuses(&[Code::PassRequired, Code::AddressRequired, Code::PriceChanged])
}

fn buy() -> Operation {
    let operation = Operation::new(TAG, "buy", "Buy")
        .explain("A key belongs to its buyer and sale. It remembers an order, and never a refusal.")
        .changed_body::<PurchaseBody>(|schema| {
            schema["properties"].as_object_mut().and_then(|fields| fields.remove("buyer"));
        });
    purchase(operation).for_buyer()
}

fn list_own_orders() -> Operation {
    Operation::new(TAG, "list_own_orders", "List one's orders")
        .answers_in_pages::<BuyerOrder>("The oldest first, queued ones too.")
        .for_buyer()
}

fn get_own_order() -> Operation {
    Operation::new(TAG, "get_own_order", "Read one's order")
        .explain("Another buyer's order is not found.")
        .answers::<BuyerOrder>(200, "The order.")
        .sends(&[200], "Retry-After", false, "While it is queued: seconds to wait before asking again.")
        .refuses(&[Code::OrderNotFound])
        .for_buyer()
}

fn cancel_own_order() -> Operation {
    Operation::new(TAG, "cancel_own_order", "Cancel one's order")
        .explain("Its units go back on sale. It can be repeated. A paid order cannot be cancelled.")
        .answers::<BuyerOrder>(200, "The order.")
        .refuses(&[Code::OrderNotFound, Code::WrongStatus])
        .for_buyer()
}

fn place_in_line(operation: Operation) -> Operation {
    operation
        .answers::<RoomStatus>(200, "Where the buyer stands; once `admitted`, with the pass.")
        .sends(&[200], "Retry-After", false, "While waiting: seconds until the next poll.")
        .for_buyer()
}

fn join_room() -> Operation {
    let operation = Operation::new(TAG, "join_room", "Join the waiting room")
        .explain("Joining again gives the same place, or after a lapse one at the back.")
        .body::<JoinBody>();
    place_in_line(operation).refuses(&[Code::ItemNotFound])
}

fn ask_room() -> Operation {
    let operation = Operation::new(TAG, "ask_room", "Ask for one's place");
    place_in_line(operation.takes("query", "ticket", true, "From joining. It is good only for its buyer."))
}

fn storefront() -> Operation {
    let operation = Operation::new(TAG, "storefront", "The storefront");
    cacheable(operation.answers_file("text/html", "The same static page for every sale.")).refuses(&[Code::NotFound])
}

fn buying_module() -> Operation {
    let operation = Operation::new(TAG, "buying_module", "The buying module");
    cacheable(operation.answers_file("text/javascript", "The storefront's buying logic, for a shop's own page."))
}

fn cacheable(operation: Operation) -> Operation {
    operation
        .takes("header", "If-None-Match", false, "The `ETag` of a copy.")
        .answers_nothing(304, "The copy is still good.")
        .sends(&[200, 304], "ETag", true, "Changes with the content.")
}
