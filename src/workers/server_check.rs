//! Rechecks MySQL's settings, since `SET GLOBAL` changes them under connections that are already open.

use std::time::Duration;

use super::{Next, Worker};
use crate::{model::Unavailable, mysql::Mysql};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct ServerCheck(pub Mysql);

impl Worker for ServerCheck {
    const NAME: &'static str = "server_check";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        self.0.verify_server().await.map(|()| Next::After(CHECK_INTERVAL))
    }
}
