//! The rooms that a replica holds, and the task that opens, follows and drops them. A sale whose access is `pass` has
//! one too, for its secret.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::log::{Appends, Room};
use crate::{
    cache::{Cache, Rounds},
    model::{Access, LineReport, Problem, RoomReport, Sale, SaleId, Unavailable},
    mysql::{Mysql, RoomRow},
    redis::Batcher,
    telemetry::metrics,
};

/// A turn reaches every replica this soon after it is given.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// However many requests ask for a look, MySQL gets at most this pace.
const SHORTEST_REST: Duration = Duration::from_millis(2);
/// How long the room of a settled sale is held for an operator who has asked about it.
const HELD_ON_REQUEST: Duration = Duration::from_secs(300);

pub struct Rooms {
    mysql: Mysql,
    cache: Arc<Cache>,
    /// Also those whose log is still being read. Their version is 0 until it has been.
    held: ArcSwap<HashMap<SaleId, Arc<Room>>>,
    asked: Mutex<HashMap<SaleId, Instant>>,
    rounds: Rounds,
    /// Whether the last look left nothing to read.
    current: AtomicBool,
    pub(super) appends: Batcher<Appends>,
}

impl Rooms {
    pub fn new(mysql: Mysql, cache: Arc<Cache>) -> Self {
        Self {
            mysql,
            cache,
            held: ArcSwap::default(),
            asked: Mutex::default(),
            rounds: Rounds::default(),
            current: AtomicBool::new(false),
            appends: Batcher::new(Appends),
        }
    }

    /// The sale's room. It waits only just after the sale was created or edited.
    pub async fn find(&self, sale: &Sale) -> Result<Arc<Room>, Unavailable> {
        if let Some(room) = self.get(&sale.id, sale.version) {
            return Ok(room);
        }
        self.asked.lock().insert(sale.id.clone(), Instant::now());
        Box::pin(self.rounds.fresh()).await;
        // If MySQL could not be asked, the room of an earlier version is the best that there is.
        self.get(&sale.id, 1).ok_or(Unavailable::Loading)
    }

    pub(super) fn get(&self, sale: &SaleId, version: u64) -> Option<Arc<Room>> {
        self.held.load().get(sale).filter(|room| room.version.load(Relaxed) >= version.max(1)).cloned()
    }

    pub async fn report(&self, sale: &Sale) -> Result<RoomReport, Problem> {
        require_room(sale)?;
        let room = self.find(sale).await?;
        let lines = room.lines.read();
        let line = |item| {
            let counts = lines.line(item).map(|(_, line)| line.counts()).unwrap_or_default();
            LineReport { item: item.clone(), counts }
        };
        let pace = sale.spec.room.unwrap_or_default();
        Ok(RoomReport { pace, drawn: lines.is_drawn(), lines: sale.item_ids().map(line).collect() })
    }

    /// Waits for a fresh look at the rooms, and says whether all of them have been read to the end.
    pub async fn reread(&self) -> bool {
        self.rounds.fresh().await;
        self.current.load(Relaxed)
    }

    /// Runs until it is dropped.
    pub async fn follow(&self) -> Infallible {
        loop {
            let look = async {
                let looked = self.look().await;
                self.current.store(looked == Ok(true), Relaxed);
                looked
            };
            let rest = match self.rounds.run(look).await {
                Ok(false) => Duration::ZERO,
                Ok(true) => LOOK_EVERY,
                Err(_) => {
                    metrics().worker_failures.with("rooms").inc();
                    LOOK_EVERY
                }
            };
            sleep(SHORTEST_REST).await;
            self.rounds.rest(Instant::now() + rest).await;
        }
    }

    /// Reads one page for each room that is behind, so that a long log does not hold up the others. Says whether all
    /// are now current.
    async fn look(&self) -> Result<bool, Unavailable> {
        let (wanted, before) = (self.wanted(), self.held.load_full());
        let applied: HashMap<_, _> = before.iter().map(|(sale, room)| (sale, room.applied())).collect();
        let sales: Vec<_> = wanted.keys().collect();
        let mut rows = self.mysql.rooms(&sales).await?;
        if rows.len() < sales.len() {
            for sale in sales.iter().filter(|sale| rows.iter().all(|row| row.id.sale != ***sale)) {
                // It fails while MySQL is read-only, when the rooms that exist must still be followed.
                let _ = self.mysql.create_room(sale, rand::random()).await;
            }
            rows = self.mysql.rooms(&sales).await?;
        }
        let room_of = |row: &RoomRow| match before.get(&row.id.sale) {
            // A log that is shorter than what was read of it has been restored from a backup.
            Some(room) if room.id == row.id && applied[&row.id.sale] <= row.head => room.clone(),
            _ => Arc::new(Room::new(row, self.mysql.clone())),
        };
        let rooms: Vec<_> = rows.iter().map(room_of).collect();
        self.held.store(Arc::new(rooms.iter().map(|room| (room.id.sale.clone(), room.clone())).collect()));

        let mut current = true;
        for (room, row) in rooms.iter().zip(&rows) {
            match if room.applied() < row.head { room.read_on().await } else { Ok(true) } {
                Ok(true) => room.version.store(wanted[&row.id.sale], Relaxed),
                Ok(false) => current = false,
                // A damaged log must not take the other rooms with it.
                Err(Unavailable::Unreadable) => _ = metrics().worker_failures.with("rooms").inc(),
                Err(cause) => return Err(cause),
            }
        }
        Ok(current)
    }

    /// The sales whose rooms should be held, with their versions.
    fn wanted(&self) -> HashMap<SaleId, u64> {
        let mut asked = self.asked.lock();
        asked.retain(|_, at| at.elapsed() < HELD_ON_REQUEST);
        let sales = self.cache.all().into_iter().filter(|sale| !sale.is_settled() || asked.contains_key(&sale.id));
        let restricted = sales.map(|sale| sale.offer()).filter(|offer| offer.sale.spec.access != Access::Open);
        restricted.map(|offer| (offer.sale.id.clone(), offer.sale.version)).collect()
    }
}

pub(super) fn require_room(sale: &Sale) -> Result<(), Problem> {
    match sale.spec.access {
        Access::Room => Ok(()),
        Access::Open | Access::Pass => Err(Problem::invalid("access", "this sale has no waiting room")),
    }
}
