//! Rooms' secrets and logs. An append is one round trip that ends with its commit, so a replica that freezes cannot
//! hold a room's lock.

use super::{
    Lane, Mysql,
    sql::{Fields, Literal, MAX_IN_LIST, Statements, list},
};
use crate::model::{SaleId, Unavailable};

const PAGE_ROWS: usize = 256;

#[derive(Clone, PartialEq)]
pub struct RoomId {
    pub sale: SaleId,
    first_epoch: u64,
}

impl RoomId {
    fn matches(&self) -> String {
        format!("sale_id = {} AND first_epoch = {}", self.sale.sql(), self.first_epoch)
    }

    fn select_log(&self, after: u64) -> String {
        let (room, sale) = (self.matches(), self.sale.sql());
        format!(
            "SELECT number, entries FROM room_log WHERE sale_id = {sale} AND number > {after} \
             AND EXISTS (SELECT 1 FROM rooms WHERE {room}) ORDER BY number LIMIT {PAGE_ROWS}"
        )
    }
}

pub struct RoomRow {
    pub id: RoomId,
    pub secret: [u8; 32],
    /// The number of the log's last row.
    pub head: u64,
}

/// Rows of a log in order, each with its number.
#[derive(Default)]
pub struct LogPage(pub Vec<(u64, Vec<u8>)>);

impl LogPage {
    pub fn is_last(&self) -> bool {
        self.0.len() < PAGE_ROWS
    }
}

fn read_log_row(fields: &mut Fields) -> Option<(u64, Vec<u8>)> {
    Some((fields.get()?, fields.get()?))
}

impl Mysql {
    /// Those of the sales' rooms that exist.
    pub async fn rooms(&self, sales: &[&SaleId]) -> Result<Vec<RoomRow>, Unavailable> {
        let read = |fields: &mut Fields| {
            let id = RoomId { sale: fields.parse()?, first_epoch: fields.get()? };
            Some(RoomRow { id, secret: fields.get()?, head: fields.get()? })
        };
        let mut rooms = Vec::new();
        for sales in sales.chunks(MAX_IN_LIST) {
            let sql =
                format!("SELECT sale_id, first_epoch, secret, head FROM rooms WHERE sale_id IN ({})", list(sales));
            rooms.append(&mut self.query(Lane::Background, sql, read).await?);
        }
        Ok(rooms)
    }

    /// The first secret to be offered stands. The sale's lock keeps a room from outliving a sale that is being deleted.
    pub async fn create_room(&self, sale: &SaleId, secret: [u8; 32]) -> Result<(), Unavailable> {
        let sql = format!(
            "INSERT IGNORE INTO rooms SELECT sale_id, first_epoch, {}, 0 FROM sale_states \
             WHERE sale_id = {} AND NOT deleted LOCK IN SHARE MODE",
            secret.sql(),
            sale.sql()
        );
        self.session(Lane::Background).await?.execute(sql).await.map(drop)
    }

    pub async fn room_log(&self, room: &RoomId, after: u64) -> Result<LogPage, Unavailable> {
        self.query(Lane::Background, room.select_log(after), read_log_row).await.map(LogPage)
    }

    /// Commits one more row, and then reads the log from `after`. The page is empty if the room is gone.
    pub async fn append_to_room(&self, room: &RoomId, entries: &[u8], after: u64) -> Result<LogPage, Unavailable> {
        let (matches, entries) = (room.matches(), entries.sql());
        let mut statements = Statements::default();
        statements
            .add("START TRANSACTION")
            .add(format_args!("UPDATE rooms SET head = head + 1 WHERE {matches}"))
            .add(format_args!("INSERT INTO room_log SELECT sale_id, head, {entries} FROM rooms WHERE {matches}"))
            .add("COMMIT")
            .add(room.select_log(after));
        let (mut session, mut page) = (self.session(Lane::Writes).await?, LogPage::default());
        session.stream(&statements, |_, fields| read_log_row(fields).map(|row| page.0.push(row))).await?;
        session.note_write();
        Ok(page)
    }
}
