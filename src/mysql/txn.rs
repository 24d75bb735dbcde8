//! Transactions. Each starts by locking its sales' rows, so a sale's transactions run one at a time.
//!
//! Dropping one closes its connection, which rolls it back.

use foldhash::HashMap;

use super::{
    Items, Lane, Mysql, items,
    pool::Session,
    sales::{self, HEAD_COLUMNS},
    save::save,
    sql::{Statements, list},
};
use crate::model::{Ledger, LoggedChange, SaleId, Unavailable};

/// A replica that freezes inside a transaction holds the sale's lock. MySQL hangs up on it after this long.
const IDLE_BRIEFLY: &str = "SET wait_timeout = 2";
const IDLE_AGAIN: &str = "SET wait_timeout = 120";
/// `NOW` would be the time at which the statement began to wait for the lock.
const AFTER_THE_WAIT_MS: &str = "CAST(UNIX_TIMESTAMP(SYSDATE(3)) * 1000 AS SIGNED)";

/// A transaction on one sale.
pub struct Txn {
    pub ledger: Ledger,
    pub(super) session: Session,
    /// Sent with the commit.
    pub(super) closing: Statements,
}

/// A transaction that sales share, with a ledger for each. One that is taken out is left as it was.
pub struct Joint {
    pub ledgers: Vec<Ledger>,
    pub(super) session: Session,
}

/// What to do about a row that another transaction has locked.
#[derive(Clone, Copy, PartialEq)]
pub enum IfLocked {
    Wait,
    /// Leaves its sale out, and also a sale that lacks one of the items, since the two look the same.
    Skip,
}

impl IfLocked {
    pub(super) fn clause(self) -> &'static str {
        if self == Self::Skip { "FOR UPDATE SKIP LOCKED" } else { "FOR UPDATE" }
    }
}

impl Mysql {
    /// Locks the sale, then `items`. `None` if no sale ever had this id; a deleted one still has its head.
    pub async fn lock(&self, sale: &SaleId, items: Items<'_>) -> Result<Option<Txn>, Unavailable> {
        let Joint { mut ledgers, mut session } = self.lock_together(&[(sale, items)], IfLocked::Wait).await?;
        match ledgers.pop() {
            Some(ledger) => Ok(Some(Txn { ledger, session, closing: Statements::default() })),
            None => session.roll_back().await.map(|()| None),
        }
    }

    pub async fn lock_together(
        &self,
        wanted: &[(&SaleId, Items<'_>)],
        if_locked: IfLocked,
    ) -> Result<Joint, Unavailable> {
        let mut session = self.session(Lane::Writes).await?;
        let (mut statements, sales): (_, Vec<_>) = (session.begin(), wanted.iter().map(|(sale, _)| sale).collect());
        let first = statements.count;
        statements.add(format_args!(
            "SELECT {HEAD_COLUMNS}, {AFTER_THE_WAIT_MS} FROM sale_states FORCE INDEX (PRIMARY) WHERE sale_id IN ({}) {}",
            list(&sales),
            if_locked.clause()
        ));
        items::lock(&mut statements, wanted, if_locked);
        let mut ledgers = HashMap::default();
        let reading = session.stream(&statements, |index, fields| {
            if index == first {
                let ledger = Ledger::new(sales::read_head(fields)?, fields.time()?);
                ledgers.insert(ledger.head.sale.clone(), ledger);
            } else {
                let (id, row) = items::read(fields)?;
                if let Some(ledger) = ledgers.get_mut(&fields.parse::<SaleId>()?) {
                    ledger.load_item(id, row);
                }
            }
            Some(())
        });
        reading.await?;
        let locked = |(sale, items): &(&SaleId, Items)| {
            ledgers.remove(*sale).filter(|ledger| if_locked == IfLocked::Wait || items.are_in(ledger))
        };
        Ok(Joint { ledgers: wanted.iter().filter_map(locked).collect(), session })
    }
}

impl Txn {
    /// Stores what the ledger has decided, and returns the change that Redis is owed.
    ///
    /// After an error the commit may still have happened.
    pub async fn commit(self) -> Result<Option<LoggedChange>, Unavailable> {
        let joint = Joint { ledgers: vec![self.ledger], session: self.session };
        Ok(joint.commit_with(self.closing).await?.pop().flatten())
    }

    /// Ends the transaction unchanged and keeps its connection.
    pub async fn abandon(mut self) {
        let _ = self.session.roll_back().await;
    }
}

impl Joint {
    /// As [`Txn::commit`], with a result for each ledger.
    pub async fn commit(self) -> Result<Vec<Option<LoggedChange>>, Unavailable> {
        self.commit_with(Statements::default()).await
    }

    async fn commit_with(mut self, mut closing: Statements) -> Result<Vec<Option<LoggedChange>>, Unavailable> {
        let changes = save(&mut self.session, &mut self.ledgers, &mut closing).await?;
        let wrote = closing.count > 0;
        self.session.commit(closing).await?;
        if wrote {
            self.session.note_write();
        }
        Ok(changes)
    }
}

impl Session {
    /// The statements that open a transaction, for the caller to add to and send.
    pub(super) fn begin(&mut self) -> Statements {
        self.in_transaction = true;
        let mut statements = Statements::default();
        statements.add(IDLE_BRIEFLY).add("BEGIN");
        statements
    }

    pub(super) async fn commit(&mut self, mut closing: Statements) -> Result<(), Unavailable> {
        self.finish(closing.add("COMMIT").add(IDLE_AGAIN)).await
    }

    pub(super) async fn roll_back(&mut self) -> Result<(), Unavailable> {
        self.finish(Statements::default().add("ROLLBACK").add(IDLE_AGAIN)).await
    }
}
