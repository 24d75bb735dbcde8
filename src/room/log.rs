//! One room's log, and this replica's copy of what it has made. Rows are applied in order and once, whoever read them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::RwLock;

use super::{entry::Entry, lines::Lines};
use crate::{
    guard::Seal,
    model::{SaleId, Timestamp, Unavailable},
    mysql::{LogPage, Mysql, RoomId, RoomRow},
    redis::Batches,
};

/// Keeps a page of the log to some megabytes.
const MAX_ENTRIES_PER_ROW: usize = 1024;

pub struct Room {
    pub seal: Seal,
    pub(super) id: RoomId,
    pub(super) lines: RwLock<Lines>,
    /// The number of the last row in `lines`. It changes only under their lock.
    applied: AtomicU64,
    /// The newest version of the sale that is known to be this room's, and not that of a later namesake.
    pub(super) version: AtomicU64,
    mysql: Mysql,
}

impl Room {
    pub(super) fn new(row: &RoomRow, mysql: Mysql) -> Self {
        let seal = Seal::new(&row.secret);
        let lines = RwLock::new(Lines::new(seal.clone()));
        Self { seal, id: row.id.clone(), lines, applied: AtomicU64::new(0), version: AtomicU64::new(0), mysql }
    }

    /// The time by which the room's passes expire.
    pub fn clock(&self, now: Timestamp) -> u64 {
        self.lines.read().clock(now)
    }

    pub(super) fn applied(&self) -> u64 {
        self.applied.load(Relaxed)
    }

    /// Reads one page, and says whether it was the last.
    pub(super) async fn read_on(&self) -> Result<bool, Unavailable> {
        self.apply(self.mysql.room_log(&self.id, self.applied()).await?)
    }

    /// When this returns, the entries are durable and `lines` show what came of them.
    pub(super) async fn append(&self, entries: &[Entry]) -> Result<(), Unavailable> {
        let row = rmp_serde::to_vec(entries).expect("an entry is plain data");
        let page = self.mysql.append_to_room(&self.id, &row, self.applied()).await?;
        if page.0.is_empty() {
            return Err(Unavailable::Loading);
        }
        let mut done = self.apply(page)?;
        while !done {
            done = self.read_on().await?;
        }
        Ok(())
    }

    fn apply(&self, page: LogPage) -> Result<bool, Unavailable> {
        for (number, row) in page.0.iter().filter(|(number, _)| *number > self.applied()) {
            let entries: Vec<Entry> = rmp_serde::from_slice(row).map_err(|_| Unavailable::Unreadable)?;
            let mut lines = self.lines.write();
            match number.checked_sub(self.applied()) {
                None | Some(0) => {}
                Some(1) => {
                    entries.into_iter().for_each(|entry| lines.apply(entry));
                    self.applied.store(*number, Relaxed);
                }
                Some(_) => return Err(Unavailable::Unreadable),
            }
        }
        Ok(page.is_last())
    }
}

/// Joins and claims that arrive during one commit share the next, as one row.
pub(super) struct Appends;

impl Batches for Appends {
    type Line = SaleId;
    type Request = (Arc<Room>, Entry);
    type Reply = ();

    const NAME: &'static str = "room_appends";
    const MAX_WAITING: usize = 32 * MAX_ENTRIES_PER_ROW;
    const MAX_WAIT: Duration = Duration::from_secs(1);

    fn take<'a>(&self, waiting: impl Iterator<Item = &'a Self::Request>) -> usize {
        let mut rooms = waiting.map(|(room, _)| Arc::as_ptr(room)).take(MAX_ENTRIES_PER_ROW);
        rooms.next().map_or(0, |first| 1 + rooms.take_while(|room| *room == first).count())
    }

    async fn call(&self, _: &SaleId, requests: Vec<Self::Request>) -> Result<Vec<()>, Unavailable> {
        let Some(room) = requests.first().map(|(room, _)| room.clone()) else { return Ok(Vec::new()) };
        let entries: Vec<_> = requests.into_iter().map(|(_, entry)| entry).collect();
        room.append(&entries).await?;
        Ok(vec![(); entries.len()])
    }
}
