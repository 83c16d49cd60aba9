//! A TCP proxy that delays replies as a longer wire would: later, but no fewer a second.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

/// What loopback and the timer add to a delay.
const SLACK: Duration = Duration::from_micros(100);

pub fn serve(redis_port: u16, round_trip: Duration) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (app, _) = listener.accept()?;
        let redis = TcpStream::connect((Ipv4Addr::LOCALHOST, redis_port))?;
        app.set_nodelay(true)?;
        redis.set_nodelay(true)?;
        let (mut from_app, mut to_redis) = (app.try_clone()?, redis.try_clone()?);
        thread::spawn(move || io::copy(&mut from_app, &mut to_redis));
        delay(redis, app, round_trip - SLACK);
    }
}

/// Threads, since tokio's timers count whole milliseconds.
fn delay(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, wire) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        wire.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        })
    });
}
