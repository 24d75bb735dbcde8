//! A loopback relay that adds network delay without limiting throughput. It needs no privileges, but its threads
//! share the cores with everything else.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::sync_channel,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

pub struct Delay {
    address: SocketAddr,
    target: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Delay {
    pub fn to(port: u16, round_trip: Duration) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let delay = Self {
            address: listener.local_addr()?,
            target: (Ipv4Addr::LOCALHOST, port).into(),
            closed: Arc::default(),
        };
        let (target, closed) = (delay.target, delay.closed.clone());
        thread::spawn(move || -> io::Result<()> {
            for client in listener.incoming().take_while(|_| !closed.load(Relaxed)) {
                let (client, server) = (client?, TcpStream::connect(target)?);
                relay(client.try_clone()?, server.try_clone()?, round_trip / 2)?;
                relay(server, client, round_trip / 2)?;
            }
            Ok(())
        });
        Ok(delay)
    }

    /// A store's URL, changed to lead through the relay.
    pub fn divert(&self, url: &str) -> String {
        url.replace(&self.target.to_string(), &self.address.to_string())
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        self.closed.store(true, Relaxed);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, in_flight) = sync_channel::<(Instant, Vec<u8>)>(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = in_flight.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
