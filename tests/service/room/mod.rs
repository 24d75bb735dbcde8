//! The waiting room, through real replicas. Its rules are also tested alone, with a simulated clock, in `src/room`.

mod admission;
mod places;

use futures_util::{StreamExt, stream};

use crate::support::*;

const LATER: &str = "2089-01-01T00:00:00Z";

fn with_room(stock: u64, room: Value) -> Value {
    merged(sale(stock), json!({"access": "room", "room": room}))
}

fn items(stock: &[(&str, u64)]) -> Value {
    let items = stock.iter().map(|(id, stock)| json!({"id": id, "name": id, "price": 1000, "stock": stock}));
    json!({"items": items.collect::<Vec<_>>()})
}

fn join(node: &Api, buyer: &str, item: &str) -> Call {
    node.post("/v1/sales/s/room").buyer(buyer).json(json!({"item": item}))
}

/// A buyer with a place.
#[derive(Clone)]
struct Person {
    id: String,
    item: String,
    ticket: String,
}

impl Person {
    async fn join(node: &Api, id: &str, item: &str) -> Self {
        let reply = answered(|| join(node, id, item)).await.expect(200);
        Self { id: id.into(), item: item.into(), ticket: reply["ticket"].as_str().unwrap().into() }
    }

    fn poll(&self, node: &Api) -> Call {
        node.get(&format!("/v1/sales/s/room?ticket={}", self.ticket)).buyer(&self.id)
    }

    async fn until(&self, node: &Api, state: &str) -> Reply {
        let what = format!("{} to be {state}", self.id);
        eventually_some(&what, async || Some(self.poll(node).await).filter(|reply| reply["state"] == state)).await
    }

    fn buy(&self, node: &Api, admitted: &Reply) -> Call {
        let call = node.purchase("s", &self.id, &self.ticket, cart(&[(&self.item, 1)]));
        call.header("purchase-pass", admitted["pass"].as_str().unwrap())
    }

    /// Waits for the turn and uses it. The order's id.
    async fn win(&self, node: &Api) -> String {
        let admitted = self.until(node, "admitted").await;
        // The replica's sold-out flag may be a moment behind the turn.
        let buy = async || Some(self.buy(node, &admitted).await).filter(|reply| matches!(reply.status, 200 | 201));
        eventually_some("an order", buy).await.id()
    }
}

/// `count` people join at once, through all replicas.
async fn crowd(fleet: &Fleet, item: &str, count: usize) -> Vec<Person> {
    let nodes = &fleet.sellers();
    let join = |n: usize| async move { Person::join(nodes[n % nodes.len()], &format!("{item}-{n}"), item).await };
    stream::iter(0..count).map(join).buffered(32).collect().await
}

/// How many are ahead of each person, once the replica knows of the draw.
async fn places(node: &Api, people: &[Person]) -> Vec<u64> {
    let ahead = |person| eventually_some("the draw", async move || Person::poll(person, node).await["ahead"].as_u64());
    stream::iter(people).map(ahead).buffered(32).collect().await
}

async fn first_line(node: &Api) -> Value {
    node.admin_get("/sales/s/room").bearer(READ_KEY).await.expect(200)["lines"][0].clone()
}
