//! What a buyer does in a room: join, and ask. Asking costs a store call once, to claim the turn when it has come.

use std::{sync::Arc, time::Duration};

use super::{
    Room, Rooms,
    entry::{Entry, Place},
    line::Standing,
    lines::pass_id,
    rooms::require_room,
    ticket::Ticket,
};
use crate::{
    cache::{CachedSale, View},
    guard::{Guard, Pass, Purpose},
    model::{
        Availability, BuyerId, Code, ItemId, Problem, RoomPace, RoomState, RoomStatus, State, Timestamp, Unavailable,
    },
    telemetry::metrics,
};

/// The most that fits 70 MB of a replica's memory.
const MAX_PEOPLE: usize = 3_500_000;
const LONGEST_WAIT_S: u32 = 60;
/// How many of those who came early are asked back in each second after the start.
const RETURNS_PER_S: u32 = 5_000;

/// One request of a verified buyer.
pub struct Visit<'a> {
    rooms: &'a Rooms,
    view: Arc<View>,
    state: State,
    buyer: &'a BuyerId,
    now: Timestamp,
}

impl Rooms {
    pub fn visit<'a>(&'a self, sale: &CachedSale, buyer: &'a BuyerId, now: Timestamp) -> Result<Visit<'a>, Problem> {
        let view = sale.view().clone();
        require_room(&view.offer.sale)?;
        Ok(Visit { rooms: self, state: sale.state(&view, now), view, buyer, now })
    }
}

impl Visit<'_> {
    /// The place that the buyer has, whatever its item. Only one that has lapsed, or whose line has closed, is given up
    /// for a new one at the back.
    pub async fn join(&self, item: ItemId, guard: &Guard) -> Result<RoomStatus, Problem> {
        self.view.offer.item(&item)?;
        if self.state == State::Ended {
            return Ok(status(RoomState::Closed, None));
        }
        let room = self.rooms.find(&self.view.offer.sale).await?;
        let buyer = room.seal.derive(Purpose::Alias, self.buyer);
        let leaving = room.lines.read().place_of(buyer);
        if let Some(place) = leaving {
            let held = self.at(&room, place).await?;
            let gives_up = match held.state {
                RoomState::Lapsed => true,
                RoomState::Closed => held.item.as_ref() != Some(&item),
                RoomState::Waiting | RoomState::Admitted => false,
            };
            if !gives_up {
                return Ok(held);
            }
        }
        if self.is_closed(&item) {
            return Ok(self.closed(item));
        }
        guard.admit_to_store(self.now)?;
        let (people, drawn) = {
            let lines = room.lines.read();
            (lines.people(), lines.is_drawn())
        };
        if leaving.is_none() && people >= MAX_PEOPLE {
            metrics().bounds_passed.with("room_people").inc();
            let full = Problem::new(Code::Unavailable, "the waiting room is full");
            return Err(Problem { retry_after_s: Some(LONGEST_WAIT_S), ..full });
        }
        if !drawn && self.state != State::Scheduled {
            self.append(&room, Entry::Draw).await?;
        }
        self.append(&room, Entry::Join { buyer, item, leaving }).await?;
        let place = room.lines.read().place_of(buyer).ok_or(Unavailable::Unreadable)?;
        self.at(&room, place).await
    }

    pub async fn ask(&self, text: &str) -> Result<RoomStatus, Problem> {
        let status = if self.state == State::Ended {
            status(RoomState::Closed, None)
        } else {
            let room = self.rooms.find(&self.view.offer.sale).await?;
            let ticket = Ticket::open(&room.seal, self.buyer, text).ok_or_else(|| {
                Problem::invalid("ticket", "is not this buyer's ticket for this sale; join to get it")
            })?;
            self.status_of(&room, ticket).await?
        };
        Ok(RoomStatus { ticket: Some(text.into()), ..status })
    }

    async fn at(&self, room: &Arc<Room>, place: Place) -> Result<RoomStatus, Problem> {
        let ticket = room.lines.read().ticket(place);
        Ok(RoomStatus { ticket: Some(ticket.close(&room.seal, self.buyer)), ..self.status_of(room, ticket).await? })
    }

    async fn status_of(&self, room: &Arc<Room>, ticket: Ticket) -> Result<RoomStatus, Problem> {
        if self.is_closed(&ticket.item) {
            return Ok(self.closed(ticket.item));
        }
        let mut standing = room.lines.read().standing(&ticket, self.now);
        if standing == Standing::Called {
            standing = Box::pin(self.claim(room, &ticket)).await?;
        }
        Ok(match standing {
            Standing::Waiting { ahead } => {
                let retry_after_s = self.wait_s(ahead, ticket.number);
                RoomStatus { ahead, retry_after_s, ..status(RoomState::Waiting, Some(ticket.item)) }
            }
            Standing::Admitted { line, rank, until } => {
                let pass = Pass::Room { id: pass_id(line, rank), until, item: ticket.item.clone() };
                let left = Duration::from_millis(until.saturating_sub(room.clock(self.now)));
                RoomStatus {
                    pass: Some(pass.close(&room.seal, self.buyer)),
                    pass_expires_at: Some(self.now + left),
                    ..status(RoomState::Admitted, Some(ticket.item))
                }
            }
            // Still called after the claim: the buyer has left this place for another.
            Standing::Called | Standing::Lapsed => status(RoomState::Lapsed, Some(ticket.item)),
        })
    }

    async fn claim(&self, room: &Arc<Room>, ticket: &Ticket) -> Result<Standing, Unavailable> {
        let buyer = room.seal.derive(Purpose::Alias, self.buyer);
        let claim = {
            let lines = room.lines.read();
            let until = lines.clock(self.now) + u64::from(self.pace().pass_ttl_s.get()) * 1000;
            let place = lines.place_of(buyer).filter(|place| lines.ticket(*place) == *ticket);
            place.map(|place| Entry::Claim { buyer, place, until })
        };
        if let Some(claim) = claim {
            self.append(room, claim).await?;
        }
        Ok(room.lines.read().standing(ticket, self.now))
    }

    async fn append(&self, room: &Arc<Room>, entry: Entry) -> Result<(), Unavailable> {
        self.rooms.appends.submit(&room.id.sale, (room.clone(), entry)).await
    }

    /// All paid, or no longer part of the sale.
    fn is_closed(&self, item: &ItemId) -> bool {
        self.view.offer.index_of(item).is_none_or(|index| self.view.availability(index) == Availability::SoldOut)
    }

    /// A restock would open the line again, so it is still worth asking now and then.
    fn closed(&self, item: ItemId) -> RoomStatus {
        RoomStatus { retry_after_s: self.longest_wait_s(), ..status(RoomState::Closed, Some(item)) }
    }

    fn pace(&self) -> RoomPace {
        self.view.offer.sale.spec.room.unwrap_or_default()
    }

    /// Short enough to be back within a turn, however much the pace is raised meanwhile.
    fn longest_wait_s(&self) -> u32 {
        (self.pace().claim_window_s().saturating_mul(2) / 3).clamp(1, LONGEST_WAIT_S)
    }

    /// Half of the least time in which the turn can come. Before the draw it is the time until the start, spread so
    /// that a large crowd does not come back in one second.
    fn wait_s(&self, ahead: Option<u32>, number: u32) -> u32 {
        let pace = self.pace();
        let wait = match ahead {
            Some(ahead) => ahead / pace.admit_per_s.max(1) / 2,
            None => {
                let until_start = self.view.offer.sale.spec.starts_at.since(self.now).as_secs_f32().ceil() as u32;
                until_start.saturating_add(number / RETURNS_PER_S % (pace.claim_window_s() / 3 * 2).max(1))
            }
        };
        wait.clamp(1, self.longest_wait_s())
    }
}

fn status(state: RoomState, item: Option<ItemId>) -> RoomStatus {
    let retry_after_s = if state == RoomState::Closed { LONGEST_WAIT_S } else { 1 };
    RoomStatus { ticket: None, item, state, ahead: None, pass: None, pass_expires_at: None, retry_after_s }
}
