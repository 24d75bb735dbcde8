//! Enough of Redis's protocol to steer a private server, independent of the client that the service uses.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(super) async fn open(address: SocketAddr) -> Result<Self> {
        Ok(Self(BufReader::new(TcpStream::connect(address).await?)))
    }

    pub(super) async fn call(&mut self, words: &[&str]) -> Result<Value> {
        let mut request = format!("*{}\r\n", words.len());
        request.extend(words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())));
        self.0.write_all(request.as_bytes()).await?;
        self.read().await
    }

    fn read(&mut self) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async {
            let mut line = String::new();
            self.0.read_line(&mut line).await?;
            Ok(match line.trim_end().split_at_checked(1).context("Redis closed the connection")? {
                ("+", text) => text.into(),
                ("-", error) => bail!("{error}"),
                (":", number) => number.parse::<i64>()?.into(),
                ("$" | "*", "-1") => Value::Null,
                ("$", length) => {
                    let length: usize = length.parse()?;
                    let mut bytes = vec![0; length + "\r\n".len()];
                    self.0.read_exact(&mut bytes).await?;
                    String::from_utf8_lossy(&bytes[..length]).into()
                }
                ("*", length) => {
                    let mut values = Vec::new();
                    for _ in 0..length.parse::<usize>()? {
                        values.push(self.read().await?);
                    }
                    values.into()
                }
                _ => bail!("not a Redis reply: {line:?}"),
            })
        })
    }
}
